from subjects import Subject
from tenfold import Perceptron

PERCEPTRON = Perceptron(standardize=True, average=True, max_iter=20)

REORDERED = {
    f"check_sample_weight_equivalence_on_{form}_data": "it shuffles the weighted rows, and the rule follows their order"
    for form in ("dense", "sparse")
}

SUBJECTS = [Subject(PERCEPTRON, PERCEPTRON, failing_checks=REORDERED)]
