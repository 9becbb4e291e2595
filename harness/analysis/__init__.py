"""Audit, measures and statistics: pure functions of a saved run."""

from harness.analysis.frames import Frames, load
from harness.analysis.trial import TrialResult, analyse_trial

__all__ = ["Frames", "TrialResult", "analyse_trial", "load"]
