"""Probabilities and votes -> figures, on NumPy alone."""
