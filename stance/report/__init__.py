"""Results for people: Markdown tables, and one HTML file that needs no network."""
