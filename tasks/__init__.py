"""The clinical tasks. Each folder with a `task.py` is one."""
