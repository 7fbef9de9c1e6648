"""A synthetic flight with known truth."""
