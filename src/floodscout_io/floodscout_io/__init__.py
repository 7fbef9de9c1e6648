"""Reading and writing footage."""
