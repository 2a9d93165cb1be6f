"""Keratoconus progression: predicts at the first visit which eyes will get worse."""
