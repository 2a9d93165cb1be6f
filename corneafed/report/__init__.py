"""Renders results as an HTML report."""
