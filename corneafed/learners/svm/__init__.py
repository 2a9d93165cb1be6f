"""Kernel SVMs that store no support vectors: random features, and the primal solved by L-BFGS."""
