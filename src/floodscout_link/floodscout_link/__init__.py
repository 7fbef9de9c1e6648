"""Masks over a thin, lossy radio link."""
