"""Measurements of corneafed. Run each with `python -m benchmarks.NAME`."""
