"""The ROS side of the extractor."""
