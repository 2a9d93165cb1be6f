"""Kernel SVMs without support vectors: random features, and a primal solved by summed steps."""
