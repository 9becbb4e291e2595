"""The error that is one protocol's alone."""

from coordinators.model import Invalid


class Unable(Invalid):
    """The workload is sound, but this protocol cannot carry it out. The text gives the cause and the fix."""
