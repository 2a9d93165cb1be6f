"""One file per method, its site half beside its `fit`."""
