"""Training networks across sites by averaging their weights.

`architecture` says what a task provides, and `rounds` is the coordinator's loop. A file that
imports torch says so.
"""
