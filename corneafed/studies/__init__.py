"""The three kinds of study (train, evaluate, describe), their protocol, and the saved model."""
