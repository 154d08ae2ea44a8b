"""Folds, scores and the bootstrap. Private."""
