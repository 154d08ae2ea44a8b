"""Gradient boosting's compiled loops: binned rows in, trees out."""
