"""The second paper's evaluation."""
