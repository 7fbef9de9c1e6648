"""Training a filter together with its ground model."""
