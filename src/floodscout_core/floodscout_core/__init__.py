"""Types and rules that all of Floodscout shares."""
