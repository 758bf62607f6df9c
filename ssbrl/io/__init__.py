"""Files: the saved format, and tables of text."""
