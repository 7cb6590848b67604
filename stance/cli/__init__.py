"""The command line: it parses, calls api.py and prints."""
