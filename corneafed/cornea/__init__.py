"""A geometric model of the cornea, and the maps, indices and images derived from it."""
