"""Keratoconus detection from corneal tomography."""
