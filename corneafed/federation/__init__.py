"""The one path out of a hospital: query, gate, total."""
