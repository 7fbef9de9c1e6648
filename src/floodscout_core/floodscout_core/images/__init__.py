"""Frames, and the ways in which pictures are encoded."""
