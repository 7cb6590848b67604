"""Training into a folder: its record, saving and resuming."""
