"""Keeps what a task needs of a mask, and answers questions from it."""
