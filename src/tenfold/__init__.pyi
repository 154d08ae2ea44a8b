# The public interface. `__init__.py` reads this list, and loads each name on first use.
from . import assess as assess
from . import kernels as kernels
from . import plots as plots
from .api.files import load as load
from .api.files import save as save
from .api.study import Study as Study
from .api.study import fit as fit
from .api.tables import read_table as read_table
from .errors import InputError as InputError
from .errors import ModelFileError as ModelFileError
from .errors import TenfoldError as TenfoldError
from .errors import TenfoldWarning as TenfoldWarning
from .models.additive import AdditiveLogistic as AdditiveLogistic
from .models.additive import AdditiveRegression as AdditiveRegression
from .models.bayes.logistic import BayesianLogistic as BayesianLogistic
from .models.bayes.regression import BayesianRegression as BayesianRegression
from .models.blend.estimators import BlendClassifier as BlendClassifier
from .models.blend.estimators import BlendRegressor as BlendRegressor
from .models.boosting.estimators import GradientBoostingClassifier as GradientBoostingClassifier
from .models.boosting.estimators import GradientBoostingRegressor as GradientBoostingRegressor
from .models.features.transformer import DerivedColumns as DerivedColumns
from .models.forests.bagging import BaggingClassifier as BaggingClassifier
from .models.forests.bagging import BaggingRegressor as BaggingRegressor
from .models.forests.forest import RandomForestClassifier as RandomForestClassifier
from .models.forests.forest import RandomForestRegressor as RandomForestRegressor
from .models.glm.generalized import GeneralizedRegression as GeneralizedRegression
from .models.glm.logistic import LogisticRegression as LogisticRegression
from .models.kernel.logistic import KernelLogistic as KernelLogistic
from .models.kernel.ridge import KernelRidge as KernelRidge
from .models.lasso.logistic import LogisticLasso as LogisticLasso
from .models.lasso.regression import Lasso as Lasso
from .models.linear.least_squares import LinearRegression as LinearRegression
from .models.neural.estimators import NeuralNetworkClassifier as NeuralNetworkClassifier
from .models.neural.estimators import NeuralNetworkRegressor as NeuralNetworkRegressor
from .models.online.perceptron import Perceptron as Perceptron
from .models.ordinal.regression import OrdinalRegression as OrdinalRegression
from .models.ridge.logistic import LogisticRidge as LogisticRidge
from .models.ridge.regression import Ridge as Ridge
from .models.robust.regression import RobustRegression as RobustRegression
from .models.subset.regression import SubsetRegression as SubsetRegression
from .models.trees.tree import DecisionTreeClassifier as DecisionTreeClassifier
from .models.trees.tree import DecisionTreeRegressor as DecisionTreeRegressor
from .report.manuscript.table import regression_table as regression_table

__version__: str
__all__: list[str]
