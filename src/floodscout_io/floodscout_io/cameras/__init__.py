"""Live cameras and network streams."""
