from subjects import Subject
from tenfold import BayesianLogistic, BayesianRegression

PRECISIONS = "the evidence takes a weight as a precision; copies of a row would be evidence of no noise"

SUBJECTS = [
    Subject(
        BayesianRegression(),
        BayesianRegression(0.7, 1.2),
        failing_checks={"check_sample_weight_equivalence_on_dense_data": PRECISIONS},
    ),
    Subject(BayesianLogistic(), BayesianLogistic(0.7)),
]
