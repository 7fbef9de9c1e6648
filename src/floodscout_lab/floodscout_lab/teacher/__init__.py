"""The teacher, which labels pictures for training."""
