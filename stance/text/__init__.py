"""Documents -> token ids: sentences, chunks, and the query beside each."""
