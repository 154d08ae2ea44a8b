"""Ridge penalties, for numbers and for classes."""
