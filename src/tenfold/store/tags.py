"""The module that defines each tag of a model file, so that loading imports only what the file needs.

A file never names a module: nothing outside these tables can be imported on its word.
"""

_RECORDS = {
    "data.bases": "orthogonal_polynomials powers natural_spline fourier_basis radial_basis",
    "data.blueprint": "category_coding blueprint",
    "data.formula.design": "formula_blueprint",
    "data.formula.factors": "numeric_factor category_factor gap_factor",
    "data.read.settings": "habits",
    "data.scaling": "scaling",
    "data.table": "schema",
    "kernels._algebra": "sum_kernel product_kernel multiple_kernel",
    "kernels._given": "function_kernel precomputed_kernel gram_rows_kernel",
    "kernels._standard": "linear_kernel polynomial_kernel gaussian_kernel laplacian_kernel periodic_kernel",
    "numerics.orthonormal": "orthonormal_basis",
    "predictors.base": "fitted predictor",
    "predictors.bayes.axes": "bayes_prior bayes_axes",
    "predictors.bayes.classes": "bayes_laplace_posterior bayes_sampled_posterior",
    "predictors.bayes.fits": "bayesian_regression_fit bayesian_logistic_fit",
    "predictors.bayes.normal": "bayes_normal_posterior",
    "predictors.bayes.totals": "bayes_totals",
    "predictors.constant": "constant",
    "predictors.kernel.fits": "kernel_ridge_fit kernel_logistic_fit",
    "predictors.kernel.predictor": "kernel_space kernel_basis kernel_predictor",
    "predictors.kernel.spread": "kernel_spread",
    "predictors.linear.additive": "partial_curve additive_term additive_fit",
    "predictors.linear.covariance": "covariance",
    "predictors.linear.lasso": "lasso_path lasso_knots lasso_fit logistic_lasso_fit",
    "predictors.linear.predictor": "linear_predictor",
    "predictors.linear.ridge": "ridge_spread ridge_fit logistic_ridge_fit",
    "predictors.linear.robust": "robust_fit",
    "predictors.linear.streams": "stochastic_descent logistic_stream perceptron_state perceptron_fit",
    "predictors.linear.subset": "subset_fit",
    "predictors.linear.unpenalised": "least_squares_fit logistic_fit",
    "predictors.study.limits": "residual_spread horizon smearing_bands",
    "predictors.study.model": "winner regression_model classification_model",
    "predictors.study.scope": "subjects scope",
    "predictors.study.target": "target roles",
    "predictors.trees.bagged": "forest_calibration out_of_bag bagging_fit",
    "predictors.trees.committee": "bagging_committee",
    "predictors.trees.ensemble": "tree_ensemble",
    "predictors.trees.tree": "tree_nodes decision_tree_fit",
    "predictors.tuning": "tuning",
}
_ESTIMATORS = {
    "models.additive.estimators": "additive_regression additive_logistic",
    "models.baseline": "baseline_regressor baseline_classifier",
    "models.bayes.logistic": "bayesian_logistic",
    "models.bayes.regression": "bayesian_regression",
    "models.forests.bagging": "bagging_regressor bagging_classifier",
    "models.forests.forest": "random_forest_regressor random_forest_classifier",
    "models.glm.logistic": "logistic_regression",
    "models.kernel.logistic": "kernel_logistic",
    "models.kernel.ridge": "kernel_ridge",
    "models.lasso.logistic": "logistic_lasso",
    "models.lasso.regression": "lasso",
    "models.linear.least_squares": "linear_regression",
    "models.online.perceptron": "perceptron",
    "models.ridge.logistic": "logistic_ridge",
    "models.ridge.regression": "ridge",
    "models.robust.regression": "robust_regression",
    "models.subset.regression": "subset_regression",
    "models.trees.tree": "decision_tree_regressor decision_tree_classifier",
}
# An estimator's `cv` is saved with it, and these of scikit-learn's splitters are nothing but their parameters.
SPLITTERS = (
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "PredefinedSplit",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
)

HOMES = {tag: f"tenfold.{home}" for home, tags in (_RECORDS | _ESTIMATORS).items() for tag in tags.split()}
HOMES |= {f"splitter.{name}": "tenfold.resampling.folds" for name in SPLITTERS}
ESTIMATOR_TAGS = frozenset(" ".join(_ESTIMATORS.values()).split())
