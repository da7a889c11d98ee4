"""The inputs and rows of `python -m benchmarks interfaces`."""
