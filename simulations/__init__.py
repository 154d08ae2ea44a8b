"""Long simulations. Each module runs as `python -m simulations.<name>`, and exits with 1 on a miss."""
