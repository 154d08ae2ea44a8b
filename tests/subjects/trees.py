from subjects import Subject
from tenfold import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

BOOTSTRAP = {
    "check_sample_weight_equivalence_on_dense_data": "repeating rows changes what a bootstrap can draw"
}

SUBJECTS = [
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
