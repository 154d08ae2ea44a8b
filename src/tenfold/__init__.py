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
    from tenfold.models.additive import AdditiveLogistic, AdditiveRegression
    from tenfold.models.bayes.logistic import BayesianLogistic
    from tenfold.models.bayes.regression import BayesianRegression
    from tenfold.models.forests.bagging import BaggingClassifier, BaggingRegressor
    from tenfold.models.forests.forest import RandomForestClassifier, RandomForestRegressor
    from tenfold.models.glm.logistic import LogisticRegression
    from tenfold.models.kernel.logistic import KernelLogistic
    from tenfold.models.kernel.ridge import KernelRidge
    from tenfold.models.lasso.logistic import LogisticLasso
    from tenfold.models.lasso.regression import Lasso
    from tenfold.models.linear.least_squares import LinearRegression
    from tenfold.models.online.perceptron import Perceptron
    from tenfold.models.ridge.logistic import LogisticRidge
    from tenfold.models.ridge.regression import Ridge
    from tenfold.models.robust.regression import RobustRegression
    from tenfold.models.subset.regression import SubsetRegression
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
    "models.additive": ("AdditiveLogistic", "AdditiveRegression"),
    "models.lasso.regression": ("Lasso",),
    "models.linear.least_squares": ("LinearRegression",),
    "models.glm.logistic": ("LogisticRegression",),
    "models.lasso.logistic": ("LogisticLasso",),
    "models.ridge.logistic": ("LogisticRidge",),
    "models.ridge.regression": ("Ridge",),
    "models.robust.regression": ("RobustRegression",),
    "models.subset.regression": ("SubsetRegression",),
    "models.online.perceptron": ("Perceptron",),
    "models.forests.bagging": ("BaggingClassifier", "BaggingRegressor"),
    "models.forests.forest": ("RandomForestClassifier", "RandomForestRegressor"),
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
