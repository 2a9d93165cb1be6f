"""Feature selection from pooled sums. Each method ranks all the features."""
