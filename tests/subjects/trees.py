from subjects import Subject
from tenfold import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    Ridge,
)

BOOTSTRAP = {
    "check_sample_weight_equivalence_on_dense_data": "repeating rows changes what a bootstrap can draw"
}
DRAWN = {"integer_weights_equal_repeated_rows": "repeating rows changes what a bootstrap can draw"}

SUBJECTS = [
    Subject(
        BaggingRegressor(n_estimators=8, min_samples_leaf=[1, 5]),
        BaggingRegressor(Ridge(1.0), 3),
        DRAWN,
        BOOTSTRAP,
    ),
    Subject(
        BaggingClassifier(n_estimators=9),
        BaggingClassifier(n_estimators=5, aggregation="vote"),
        DRAWN,
        BOOTSTRAP,
    ),
    Subject(
        DecisionTreeRegressor(cv=3),
        DecisionTreeRegressor(ccp_alpha=0.02),
        path=("ccp_alpha", [0.0, 0.01, 0.05, 0.3]),
    ),
    Subject(
        DecisionTreeClassifier(cv=3),
        DecisionTreeClassifier(ccp_alpha=0.01, criterion="entropy", smoothing=2),
        path=("ccp_alpha", [0.0, 0.01, 0.03, 0.1]),
    ),
    Subject(
        RandomForestRegressor(12),
        RandomForestRegressor(5, bootstrap=False, min_samples_leaf=3, max_bins=32),
        failing_checks=BOOTSTRAP,
    ),
    Subject(
        RandomForestClassifier(12, calibrate=True),
        RandomForestClassifier(5, bootstrap=False, min_samples_leaf=3, max_bins=32),
        failing_checks=BOOTSTRAP,
    ),
]
