"""Linear heads for private runs, with few enough parameters to be learnt despite the noise."""
