"""What a report asks of a scored ensemble, beyond its headline figures."""
