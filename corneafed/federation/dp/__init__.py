"""Differential privacy: the budget, clipping, noise and DP-SGD."""
