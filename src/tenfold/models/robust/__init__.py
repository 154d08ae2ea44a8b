"""Linear regression under losses that outlying targets cannot dominate."""
