"""Predictions and checked rows -> sheets and shares. No model."""
