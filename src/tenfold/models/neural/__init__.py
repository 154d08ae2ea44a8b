"""A small neural network for tables, which chooses its own length of training."""
