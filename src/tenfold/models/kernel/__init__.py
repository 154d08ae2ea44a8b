"""Kernel ridge and kernel logistic regression. Private."""
