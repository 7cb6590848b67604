"""A run's folder and its use: training into it, resuming, predicting and evaluating."""
