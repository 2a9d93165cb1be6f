"""The clinical tasks: one for each folder that has a `task.py`."""
