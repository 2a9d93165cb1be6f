"""From a case's images and numbers to rows of features."""
