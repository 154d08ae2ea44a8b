"""Records and the model file. Private."""
