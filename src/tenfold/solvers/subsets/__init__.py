"""The best subset of columns of each size."""
