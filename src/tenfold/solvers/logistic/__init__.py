"""The unpenalised logistic likelihood: its maximum, separation, and Firth's correction."""
