"""The proportional-odds model, on arrays."""
