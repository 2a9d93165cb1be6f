"""One model of the cornea, and the maps, indices and pictures that follow from its surfaces."""
