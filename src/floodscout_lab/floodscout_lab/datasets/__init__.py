"""Readers of labelled photos and clips."""
