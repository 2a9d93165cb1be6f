"""`corneafed view`: a local page that applies a model to one exam at a time."""
