"""Votes -> weights: the approaches, the batches and the loop."""
