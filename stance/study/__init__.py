"""The study: a grid of runs on one split, compared with intervals."""
