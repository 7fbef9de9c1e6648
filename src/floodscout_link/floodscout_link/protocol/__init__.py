"""The wire format: packets and what they carry."""
