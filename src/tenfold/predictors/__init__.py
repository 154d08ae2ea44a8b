"""What a model file holds: records that predict, with no estimator, solver or scikit-learn. Private."""
