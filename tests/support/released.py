"""A run folder as version 0.1 wrote it."""

from pathlib import Path

SAVED = Path(__file__).parents[1] / "harness/analysis/format-1"
