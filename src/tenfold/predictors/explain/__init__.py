"""Parting a prediction into what each column contributes."""
