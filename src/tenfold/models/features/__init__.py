"""Derived columns: which ones a table offers, and how training rows teach them."""
