"""Run these from the top of the checkout, as in `python -m benchmarks.steps --help`. They need Linux or macOS."""
