"""Formulas that both fitting and predicting need. Private."""
