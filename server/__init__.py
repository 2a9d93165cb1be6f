"""The coordinator: it sends queries to the sites, and sees only their totals."""
