"""Federated learning for the cornea."""
