"""The library's entry points."""

from tenfold.api.files import load, save

__all__ = ["load", "save"]
