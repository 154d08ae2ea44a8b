# The public names. `__init__.py` reads this list, and loads each on first use.
from ._bias_variance import bias_variance as bias_variance
from ._calibration import calibration as calibration
from ._confusion import confusion as confusion
from ._cross_validation import cross_validate as cross_validate
from ._cross_validation import split as split
from ._curves import complexity_curve as complexity_curve
from ._curves import learning_curve as learning_curve
from ._decisions import least_cost as least_cost
from ._decisions import threshold as threshold
from ._effects import contrast as contrast
from ._effects import marginal_effects as marginal_effects
from ._inspection import partial_dependence as partial_dependence
from ._inspection import permutation_importance as permutation_importance
from ._mistake_bound import mistake_bound as mistake_bound
from ._roc import precision_recall as precision_recall
from ._roc import roc as roc
from ._statistic import bootstrap as bootstrap
