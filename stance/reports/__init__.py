"""Figures -> text for a terminal, Markdown tables, and one HTML file that needs no network."""
