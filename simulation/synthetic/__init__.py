"""Made-up hospitals for the demo and the tests. Each task module has the same `write`."""
