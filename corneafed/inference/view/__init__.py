"""`corneafed view`: a local page that gives a model one exam at a time."""
