"""Least squares on the best few columns."""
