"""What all Floodscout nodes share."""
