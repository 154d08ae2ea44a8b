"""Average effects: change one of the user's columns in every row, and average the change in the response."""

from tenfold.assess._effects.frames import contrast, marginal_effects

__all__ = ["contrast", "marginal_effects"]
