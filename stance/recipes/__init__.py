"""Beyond the paper: one head for few labels, a temperature, and learning from particular people and from machines."""
