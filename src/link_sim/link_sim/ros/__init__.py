"""The `link_sim` node."""
