from functools import cache

import pytest

from harness.report import write_report


@pytest.fixture(scope="session")
def reported(tmp_path_factory):
    """Gives the report of one of studies.py's functions. Tests share it, so none may change its folder."""
    return cache(lambda study: write_report(study(tmp_path_factory.mktemp(study.__name__))))
