"""Token ids -> logits. bert.py and attention.py are the model; the rest feeds it, speeds it up and loads it."""
