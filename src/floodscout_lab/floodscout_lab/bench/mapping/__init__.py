"""How right and how fast the flood map is."""
