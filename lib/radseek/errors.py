"""The exception for invalid input, which the command reports without a traceback."""


class InputError(ValueError):
    """An error that the user can correct. The message is one line: the cause, then the remedy."""
