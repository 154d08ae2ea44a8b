"""A study's model: its winner, with all that the study learnt about it."""
