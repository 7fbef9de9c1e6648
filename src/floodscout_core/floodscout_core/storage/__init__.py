"""Files that survive a kill, and tables as users save them."""
