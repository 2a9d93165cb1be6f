"""Turns a case's images and numbers into rows of features."""
