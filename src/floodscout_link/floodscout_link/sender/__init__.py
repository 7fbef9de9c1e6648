"""The drone's end: what to send, when, and the store."""
