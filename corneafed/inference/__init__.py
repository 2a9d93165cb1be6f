"""Applying a saved model and checking an export, on this machine. Nothing is sent anywhere."""
