"""Checks before a run: all of them for `indoubt doctor`, the quick ones for `run` and `crash`."""
