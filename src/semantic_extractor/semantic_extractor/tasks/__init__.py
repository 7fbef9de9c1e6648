"""Task filters: what to keep of a mask."""
