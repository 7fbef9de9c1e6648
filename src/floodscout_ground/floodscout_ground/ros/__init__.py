"""The `ground_station` node."""
