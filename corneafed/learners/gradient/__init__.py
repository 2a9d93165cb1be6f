"""Training networks across sites by averaging their weights.

`architecture` is the interface that a task implements, and `rounds` is the coordinator's loop.
A module that imports torch at the top says so in its docstring.
"""
