"""Files to frames. `stages.py` shows the order in which the other modules work."""
