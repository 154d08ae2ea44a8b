"""Honest assessment of any scikit-learn estimator, or of plain scores."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
