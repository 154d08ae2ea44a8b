"""Choosing the candidates, fitting them on every split, and ranking them."""
