"""The one error for a run that could not be carried out."""


class RunError(Exception):
    """Its text says what failed and what to do. The command exits with status 3."""
