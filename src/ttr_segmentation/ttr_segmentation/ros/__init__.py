"""The ttr_segmentation node."""
