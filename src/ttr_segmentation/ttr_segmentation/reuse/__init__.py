"""Decides which tiles to compute."""
