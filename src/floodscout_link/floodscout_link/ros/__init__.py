"""The `downlink` node."""
