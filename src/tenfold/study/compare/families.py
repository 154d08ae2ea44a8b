"""The list of families. Each declares itself in its own folder of `models`."""

from typing import Any

from tenfold.estimator.base import Estimator
from tenfold.estimator.family import Family
from tenfold.models.additive.family import ADDITIVE
from tenfold.models.baseline import BaselineClassifier, BaselineRegressor
from tenfold.models.bayes.family import BAYES
from tenfold.models.blend.family import BLEND
from tenfold.models.boosting.family import BOOSTING
from tenfold.models.forests.family import BAGGING, FOREST
from tenfold.models.glm.family import GLM
from tenfold.models.kernel.family import KERNEL
from tenfold.models.lasso.family import LASSO
from tenfold.models.linear.family import LINEAR
from tenfold.models.neural.family import NEURAL
from tenfold.models.online.family import PERCEPTRON
from tenfold.models.ordinal.family import ORDINAL
from tenfold.models.ridge.family import RIDGE
from tenfold.models.robust.family import ROBUST
from tenfold.models.subset.family import SUBSET
from tenfold.models.trees.family import TREE

BASELINE = Family(
    "baseline", BaselineRegressor, BaselineClassifier, reference="the baseline, which uses no columns,"
)

# From the simplest, which is the order that settles an exact tie.
REGISTERED = [
    BASELINE,
    LINEAR,
    GLM,
    ORDINAL,
    ROBUST,
    SUBSET,
    BAYES,
    RIDGE,
    LASSO,
    ADDITIVE,
    KERNEL,
    TREE,
    FOREST,
    BAGGING,
    BOOSTING,
    NEURAL,
    BLEND,
    PERCEPTRON,
]

FAMILIES = {family.name: family for family in REGISTERED if family.name}
REFERENCES = {name: family.reference for name, family in FAMILIES.items() if family.reference}


def family_of(estimator: Estimator[Any]) -> Family:
    """The family of its class or of its nearest base class. Any other estimator gets the defaults."""
    by_class = {cls: family for family in REGISTERED for cls in (family.regressor, family.classifier)}
    return next((by_class[cls] for cls in type(estimator).__mro__ if cls in by_class), Family())
