from subjects import Subject
from tenfold import Ridge

FORMULA = "spline(a, 3)*region + poly(b, 2) + rbf(a, 3):flag + fourier(day, 1, 365.25) + sqrt(day)"
NAMED = "the formula names columns that this table lacks"

SUBJECTS = [
    Subject(
        Ridge(formula=FORMULA),
        Ridge(3.0, formula=FORMULA),
        exempt={
            "scikit_learns_checks_pass": NAMED,
            "inputs_are_never_modified": NAMED,
            "constant_and_empty_columns_are_harmless": NAMED,
        },
        path=("alpha", [100.0, 3.0]),
        label="Formula",
    )
]
