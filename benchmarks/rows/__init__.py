"""The rows of the table. Each family's module here lists its `ROWS`."""

import pkgutil
from importlib import import_module

from benchmarks.contest import Row


def all_rows() -> list[Row]:
    modules = (import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [row for module in modules for row in module.ROWS]
