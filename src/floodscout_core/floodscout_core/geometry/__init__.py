"""Poses, cameras and homographies."""
