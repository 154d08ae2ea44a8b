"""The estimators. Import them from `tenfold`: this layout is private."""
