"""Predictions and checked rows -> sheets, shares and regressions. No model."""
