"""Votes -> what they say of the documents, the annotators and their groups. No model."""
