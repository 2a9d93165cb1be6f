"""The pages of a hospital."""
