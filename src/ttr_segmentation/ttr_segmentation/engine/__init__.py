"""Runs one set of weights on whole pictures or on a few tiles."""
