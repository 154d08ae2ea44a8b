from subjects import Subject
from tenfold import RobustRegression

QUANTILE, EPSILON = RobustRegression("quantile", quantile=0.75), RobustRegression("epsilon")

SUBJECTS = [
    Subject(RobustRegression(), RobustRegression()),
    Subject(QUANTILE, QUANTILE, label="-quantile"),
    Subject(EPSILON, EPSILON, label="-epsilon"),
]
