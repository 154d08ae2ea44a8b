"""Statistical learning for tables.

The names in `__all__` are the public interface. Every other module is private and may change.
Names load on first use, so `import tenfold` does not import NumPy, pandas or Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tenfold.errors import InputError, ModelFileError, TenfoldError, TenfoldWarning

if TYPE_CHECKING:
    from tenfold import assess, kernels, plots
    from tenfold.api.files import load, save
    from tenfold.api.study import Study, fit
    from tenfold.api.tables import read_table
    from tenfold.models.bayes.logistic import BayesianLogistic
    from tenfold.models.bayes.regression import BayesianRegression
    from tenfold.models.kernel.logistic import KernelLogistic
    from tenfold.models.kernel.ridge import KernelRidge
    from tenfold.models.linear.additive import AdditiveLogistic, AdditiveRegression
    from tenfold.models.linear.lasso import Lasso
    from tenfold.models.linear.least_squares import LinearRegression
    from tenfold.models.linear.logistic import LogisticRegression
    from tenfold.models.linear.logistic_lasso import LogisticLasso
    from tenfold.models.linear.logistic_ridge import LogisticRidge
    from tenfold.models.linear.ridge import Ridge
    from tenfold.models.linear.robust import RobustRegression
    from tenfold.models.linear.subset import SubsetRegression
    from tenfold.models.perceptron import Perceptron
    from tenfold.models.trees.bagging import BaggingClassifier, BaggingRegressor
    from tenfold.models.trees.forest import RandomForestClassifier, RandomForestRegressor
    from tenfold.models.trees.tree import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"

__all__ = [
    "AdditiveLogistic",
    "AdditiveRegression",
    "BaggingClassifier",
    "BaggingRegressor",
    "BayesianLogistic",
    "BayesianRegression",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "InputError",
    "KernelLogistic",
    "KernelRidge",
    "Lasso",
    "LinearRegression",
    "LogisticLasso",
    "LogisticRegression",
    "LogisticRidge",
    "ModelFileError",
    "Perceptron",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Ridge",
    "RobustRegression",
    "Study",
    "SubsetRegression",
    "TenfoldError",
    "TenfoldWarning",
    "assess",
    "fit",
    "kernels",
    "load",
    "plots",
    "read_table",
    "save",
]

_MODULES = ("assess", "kernels", "plots")
_HOMES = {
    "api.files": ("load", "save"),
    "api.study": ("Study", "fit"),
    "api.tables": ("read_table",),
    "models.bayes.logistic": ("BayesianLogistic",),
    "models.bayes.regression": ("BayesianRegression",),
    "models.kernel.logistic": ("KernelLogistic",),
    "models.kernel.ridge": ("KernelRidge",),
    "models.linear.additive": ("AdditiveLogistic", "AdditiveRegression"),
    "models.linear.lasso": ("Lasso",),
    "models.linear.least_squares": ("LinearRegression",),
    "models.linear.logistic": ("LogisticRegression",),
    "models.linear.logistic_lasso": ("LogisticLasso",),
    "models.linear.logistic_ridge": ("LogisticRidge",),
    "models.linear.ridge": ("Ridge",),
    "models.linear.robust": ("RobustRegression",),
    "models.linear.subset": ("SubsetRegression",),
    "models.perceptron": ("Perceptron",),
    "models.trees.bagging": ("BaggingClassifier", "BaggingRegressor"),
    "models.trees.forest": ("RandomForestClassifier", "RandomForestRegressor"),
    "models.trees.tree": ("DecisionTreeClassifier", "DecisionTreeRegressor"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"tenfold.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"tenfold.{home}"), name)
    raise AttributeError(f"module 'tenfold' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
