"""The topics, and their messages as plain fields."""
