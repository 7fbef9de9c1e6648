"""Launching, the demo's node, and the doctor's ear."""
