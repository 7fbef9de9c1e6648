"""Masks, and what their ids mean."""
