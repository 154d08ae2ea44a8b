"""tenfold against its peers: `python -m benchmarks [ROW ...]`, or `make bench`."""
