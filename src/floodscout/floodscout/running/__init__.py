"""`floodscout run`: footage in, masks and overlays out."""
