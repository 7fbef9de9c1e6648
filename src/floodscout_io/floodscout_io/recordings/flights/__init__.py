"""A recorded flight as pictures, each with where it was taken from."""
