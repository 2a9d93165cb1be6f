"""Analyses beyond the headline figures: calibration, operating point, sites and subgroups."""
