from subjects import Subject
from tenfold import GradientBoostingClassifier, GradientBoostingRegressor

DRAWN = {
    "check_sample_weight_equivalence_on_dense_data": "repeating rows changes the folds and the rows drawn"
}

SUBJECTS = [
    Subject(
        GradientBoostingRegressor(learning_rate=0.3, max_depth=2, cv=2),
        GradientBoostingRegressor(10, learning_rate=0.2, growth="best_first", min_samples_leaf=5),
        failing_checks=DRAWN,
        path=("n_estimators", [2, 5, 20]),
    ),
    Subject(
        GradientBoostingClassifier(learning_rate=0.3, max_depth=2, cv=2),
        GradientBoostingClassifier(10, learning_rate=0.2, growth="symmetric", max_depth=3),
        failing_checks=DRAWN,
        path=("n_estimators", [2, 5, 20]),
    ),
]
