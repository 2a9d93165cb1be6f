"""Learning methods. Each holds the coordinator's `fit` and the queries that sites answer for it."""
