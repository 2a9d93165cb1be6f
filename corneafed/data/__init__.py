"""Cases, their targets and folds, and the exports that they are read from."""
