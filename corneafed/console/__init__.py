"""`corneafed console`: a local page from which a hospital or a coordinator does everything."""
