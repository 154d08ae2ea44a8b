from subjects import Subject
from tenfold import LinearRegression, LogisticRegression

SUBJECTS = [
    Subject(LinearRegression(), LinearRegression(covariance="HC3")),
    Subject(LogisticRegression(), LogisticRegression(covariance="HC3")),
]
