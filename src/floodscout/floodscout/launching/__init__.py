"""What each launch file starts, as plain data. It needs only what ROS's own Python has."""
