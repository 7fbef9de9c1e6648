"""The first paper's networks, side by side."""
