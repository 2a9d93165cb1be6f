"""Choosing features from pooled sums. Each method gives them all, best first."""
