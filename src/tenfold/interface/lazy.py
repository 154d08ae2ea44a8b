"""The way from `fit` and `predict` to `partitions`, which is imported only once a Dask frame is passed."""

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

PREDICTING = ("predict", "predict_proba", "predict_interval", "decision_function")


Method = TypeVar("Method", bound=Callable[..., Any])


def is_dask(value: object, kind: str = "DataFrame") -> bool:
    """Whether a value is a Dask "DataFrame" or "Series"."""
    return isinstance(value, getattr(sys.modules.get("dask.dataframe"), kind, ()))


def partitions() -> Any:
    """The package that handles Dask frames. It lies above its callers, and most runs never need it."""
    from tenfold import partitions

    return partitions


def lazy_on_dask(method: Method) -> Method:
    """A method that predicts rows, made to answer a Dask frame with a Dask series or frame.

    Its owner has `_table(X)` and, if it classifies, `classes_`.
    """

    @wraps(method)
    def predict(self: Any, X: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_dask(X):
            return method(self, X, *args, **kwargs)
        given = inspect.signature(method).bind(self, X, *args, **kwargs).arguments
        return partitions().predict_lazily(self, method.__name__, X, dict(list(given.items())[2:]))

    return cast(Method, predict)
