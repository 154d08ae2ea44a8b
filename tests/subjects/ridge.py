from subjects import Subject
from tenfold import LogisticRidge, Ridge

SUBJECTS = [
    Subject(Ridge(), Ridge(3.0), path=("alpha", [100.0, 3.0, 0.01])),
    Subject(LogisticRidge(), LogisticRidge(3.0), path=("alpha", [100.0, 3.0, 0.01])),
]
