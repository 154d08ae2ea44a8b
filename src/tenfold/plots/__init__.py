"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from tenfold.plots._comparison import leaderboard

__all__ = ["leaderboard"]
