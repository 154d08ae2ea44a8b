"""Figures. Each function draws on the matplotlib axes `ax`, or on new ones, and returns them."""

from tenfold.plots._comparison import leaderboard

__all__ = ["leaderboard"]


def __getattr__(name: str) -> object:
    import pkgutil
    from importlib import import_module

    for module in pkgutil.iter_modules(__path__):
        found = getattr(import_module(f"{__name__}.{module.name}"), name, None)
        if hasattr(found, "__wrapped__"):
            return found
    raise AttributeError(name)
