"""The semantic extraction paper's evaluation."""
