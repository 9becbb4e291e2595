"""Audit, measures and statistics: pure functions of a saved run."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.analysis.frames import Frames, load

__all__ = ["Frames", "load"]


def __getattr__(name: str) -> object:
    """Imports these only when they are used, so that no protocol's process holds pandas."""
    if name not in __all__:
        raise AttributeError(name)
    from harness.analysis import frames

    return getattr(frames, name)
