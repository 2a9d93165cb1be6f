"""Using a saved model or an export on this machine. Nothing is sent anywhere."""
