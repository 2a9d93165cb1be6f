"""Readers for Oculus Pentacam exports: screens, index tables and matrices."""
