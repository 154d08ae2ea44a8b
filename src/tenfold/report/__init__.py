"""A study's results as HTML. Private."""
