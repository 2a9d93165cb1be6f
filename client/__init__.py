"""The site: it holds the patients' data, and releases sums only through the gate."""
