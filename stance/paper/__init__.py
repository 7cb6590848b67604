"""The paper, whole: from documents with votes to a checkpoint and a row of Table 1. Start with experiment.py."""
