"""Utilities that every layer uses: specs, files, caches, errors and progress."""
