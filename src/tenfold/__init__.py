"""Statistical learning for tables.

The names in `__all__`, which `__init__.pyi` lists, are the public interface. Every other module is private
and may change. Names load on first use, so `import tenfold` does not import NumPy, pandas or Numba.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
