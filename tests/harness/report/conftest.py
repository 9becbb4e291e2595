import pytest

from harness.report import charts


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing takes most of a report's time, and tests of its words need none."""
    for name in ("timeline", "tails"):
        monkeypatch.setattr(charts, name, lambda *_: [])
