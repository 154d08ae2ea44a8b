"""The lasso and the elastic net: an exact active set, with coordinate descent behind it."""
