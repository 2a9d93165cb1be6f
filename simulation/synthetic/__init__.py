"""Synthetic hospitals for the demo and the tests.

Each task's module has a `write(folder, hospital=, patients=, seed=)`, which writes one hospital's
export and returns the settings that are needed to read it.
"""
