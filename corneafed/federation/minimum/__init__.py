"""The minimum cell size of exact runs: no class sum may cover only a few patients."""
