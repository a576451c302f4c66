"""Speed beside the best peer. `python -m benchmarks [NAME ...]` runs the modules named."""
