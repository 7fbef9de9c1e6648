"""The ground's end: packets in, masks and acknowledgements out."""
