"""Answers for photos and files, by the core's rules or by a learned model."""
