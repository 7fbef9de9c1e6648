"""Sockets and serial ports, and the MAVLink frames in them."""
