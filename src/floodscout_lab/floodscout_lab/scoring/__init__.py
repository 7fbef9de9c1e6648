"""Scoring a segmenter, and calibrating its doubt."""
