"""Recorded video, photos and bags."""
