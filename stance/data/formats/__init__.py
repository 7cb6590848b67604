"""Files, and rows in memory -> Rows. Every layout first becomes a Table, so that each rule of reading exists once."""
