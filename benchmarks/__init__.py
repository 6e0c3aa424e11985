"""Measurements and checks on real files. Run each as `python -m benchmarks.<name>`."""
