"""Keratoconus stage from a photograph: find the eye, then classify it."""
