"""The benchmark of the link."""
