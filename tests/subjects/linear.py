from subjects import Subject
from tenfold import GeneralizedRegression, LinearRegression, LogisticRegression

SUBJECTS = [
    Subject(LinearRegression(), LinearRegression(covariance="HC3")),
    Subject(LogisticRegression(), LogisticRegression(covariance="HC3")),
    Subject(
        GeneralizedRegression(),
        GeneralizedRegression(family="gamma"),
        exempt={"shifting_the_target": "the logarithm of a mean has no such symmetry"},
        positive=True,
    ),
]
