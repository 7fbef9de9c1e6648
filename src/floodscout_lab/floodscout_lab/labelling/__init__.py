"""Labelling video from a few points, with SAM 2."""
