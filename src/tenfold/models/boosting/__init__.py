"""Gradient boosting, which tunes itself."""
