"""What in a picture led a member to its answer."""
