"""Metrics, ensembles and the results of a run."""
