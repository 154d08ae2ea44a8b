from subjects import Subject
from tenfold import Lasso, LogisticLasso

SHORT = {"n_alphas": 8, "alpha_min_ratio": 0.01, "cv": 3}

SUBJECTS = [
    Subject(Lasso(**SHORT), Lasso(0.05, l1_ratio=0.8), path=("alpha", [0.5, 0.05, 0.001])),
    Subject(LogisticLasso(**SHORT), LogisticLasso(0.02), path=("alpha", [0.1, 0.02, 0.001])),
]
