"""A simulated radio link between a drone and the ground."""
