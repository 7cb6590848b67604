"""Rows -> documents: cleaning, splits, the named sets and the sample. Nothing here imports torch."""
