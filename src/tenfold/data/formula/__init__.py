"""Formulas: text to tokens, tokens to terms, terms to a blueprint. Nothing is ever evaluated as Python."""
