"""Poses from autopilots, live or recorded."""
