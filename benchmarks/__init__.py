"""Run these from the top of the checkout, as in `python -m benchmarks.speed --help`. They need Linux or macOS."""
