"""The second paper's networks, and small ones in their place. These need torch."""
