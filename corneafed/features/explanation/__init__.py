"""Heat maps that show which parts of an image led a member to its prediction."""
