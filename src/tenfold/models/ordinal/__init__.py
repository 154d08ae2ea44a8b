"""Regression on ordered classes."""
