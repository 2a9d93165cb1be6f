"""Corneal ulcers in fluorescein photographs."""
