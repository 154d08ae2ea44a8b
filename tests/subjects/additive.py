from subjects import Subject
from tenfold import AdditiveLogistic, AdditiveRegression

PRECISIONS = "REML takes weights as precisions: repeating a row would add evidence about the noise"
PATH = ("alpha", [100.0, 0.5])

SUBJECTS = [
    Subject(
        AdditiveRegression(max_df=4),
        AdditiveRegression(3.0, max_df=4),
        path=PATH,
        failing_checks={"check_sample_weight_equivalence_on_dense_data": PRECISIONS},
    ),
    Subject(AdditiveLogistic(max_df=4), AdditiveLogistic(3.0, max_df=4), path=PATH),
]
