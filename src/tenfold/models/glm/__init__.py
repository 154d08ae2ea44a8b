"""Unpenalised likelihoods beyond least squares, with their tests."""
