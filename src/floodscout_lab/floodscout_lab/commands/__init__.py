"""The lab's commands, which `floodscout` runs."""
