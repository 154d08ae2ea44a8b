from subjects import Subject
from tenfold import RandomForestClassifier, RandomForestRegressor

BOOTSTRAP = {
    "check_sample_weight_equivalence_on_dense_data": "repeating rows changes what a bootstrap can draw"
}

SUBJECTS = [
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
