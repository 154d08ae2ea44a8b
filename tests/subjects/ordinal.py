from subjects import Subject
from tenfold import OrdinalRegression

SUBJECTS = [
    Subject(
        OrdinalRegression(),
        OrdinalRegression(covariance="HC3"),
        failing_checks={"check_classifiers_classes": "its classes are words, which have no order"},
        ordered=True,
    )
]
