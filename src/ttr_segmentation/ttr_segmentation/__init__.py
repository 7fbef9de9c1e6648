"""Flood segmentation with Temporal Token Reuse."""
