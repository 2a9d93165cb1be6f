"""The coordinator: it asks, and sees only totals."""
