"""Choosing each trial from the results so far: `repeat = "auto"` and `search`."""
