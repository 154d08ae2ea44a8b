from subjects import Subject
from tenfold import (
    BlendClassifier,
    BlendRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    LogisticRidge,
    Ridge,
)

_REASON = "repeating rows changes the folds that set the weights"
DRAWN, FOLDS = (
    {"integer_weights_equal_repeated_rows": _REASON},
    {"check_sample_weight_equivalence_on_dense_data": _REASON},
)
REGRESSOR = BlendRegressor(
    {"ridge": Ridge(1.0), "tree": DecisionTreeRegressor(ccp_alpha=0, max_depth=2)}, cv=2
)
CLASSIFIER = BlendClassifier(
    {"ridge": LogisticRidge(1.0), "tree": DecisionTreeClassifier(ccp_alpha=0, max_depth=2, smoothing=2)}, cv=2
)

SUBJECTS = [Subject(each, each, DRAWN, FOLDS) for each in (REGRESSOR, CLASSIFIER)]
