"""Values from a map that was cropped without its colour bar, through the numbers printed on it."""
