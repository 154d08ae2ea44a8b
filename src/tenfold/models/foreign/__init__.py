"""Other libraries' estimators, fed a raw table."""
