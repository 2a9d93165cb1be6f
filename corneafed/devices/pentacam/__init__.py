"""What an Oculus Pentacam writes: screens, index tables and matrices."""
