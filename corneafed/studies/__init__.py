"""The three kinds of run (train, evaluate, describe), their protocol, and the saved model."""
