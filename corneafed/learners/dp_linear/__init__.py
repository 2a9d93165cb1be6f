"""Methods with few enough numbers to be learnt, and scored, through noise."""
