"""The one error for bad input."""


class InputError(Exception):
    """Its text names the file, the key and the cause. The command exits with status 2."""
