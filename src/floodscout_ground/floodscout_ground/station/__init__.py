"""The running station: it receives, records, and keeps the map up to date."""
