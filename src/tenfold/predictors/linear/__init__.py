"""Models whose scores are linear in a design."""
