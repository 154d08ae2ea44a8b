"""Derived columns: what a model file holds of them, and how they are made of new rows."""
