"""Federated learning for the cornea. The Python API is in `corneafed.api`."""
