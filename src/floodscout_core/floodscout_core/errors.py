"""The one exception that users are meant to read."""

MALFORMED = (KeyError, TypeError, ValueError, OverflowError, RecursionError)
"""What reading JSON of the wrong shape can raise."""


class InputError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""
