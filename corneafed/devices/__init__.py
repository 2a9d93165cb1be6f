"""Readers of the files that ophthalmic devices write."""
