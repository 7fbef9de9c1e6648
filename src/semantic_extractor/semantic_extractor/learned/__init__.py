"""The semantic extraction paper's networks, and small ones in their place. These need torch."""
