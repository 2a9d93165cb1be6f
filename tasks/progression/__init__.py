"""Predicting, at the first visit, which eyes with keratoconus will get worse."""
