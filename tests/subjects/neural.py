from subjects import Subject
from tenfold import NeuralNetworkClassifier, NeuralNetworkRegressor

_REASON = "repeating rows changes the batches"
DRAWN, BATCHES = (
    {"integer_weights_equal_repeated_rows": _REASON},
    {"check_sample_weight_equivalence_on_dense_data": _REASON},
)

# Training is in single precision.
SUBJECTS = [
    Subject(kind((8,), cv=2), kind((8, 8), max_iter=10), DRAWN, BATCHES, tolerance=1e-5)
    for kind in (NeuralNetworkRegressor, NeuralNetworkClassifier)
]
