"""The Temporal Token Reuse paper's networks, side by side."""
