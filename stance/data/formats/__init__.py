"""Files, and rows in memory -> one Stream of rows with their faults. `label` passes over a fault; training raises."""
