"""Linear heads solved from summed moments."""
