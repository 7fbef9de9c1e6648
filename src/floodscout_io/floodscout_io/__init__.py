"""Footage, bags, cameras and autopilots."""
