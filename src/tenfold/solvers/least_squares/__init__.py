"""Weighted least squares, with its leverage and sandwich covariance."""
