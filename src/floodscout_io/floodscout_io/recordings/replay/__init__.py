"""Videos and bags, played as a drone's topics."""
