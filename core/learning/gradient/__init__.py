"""Training networks across sites by averaging their weights.

`architecture` says what a task provides, and `rounds` is the coordinator's loop. Only `engine`,
`layers` and `local` import torch.
"""
