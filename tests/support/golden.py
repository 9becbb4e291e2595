"""Prose is tested against files. `pytest --rewrite-golden` rewrites them, and `git diff` shows the change."""

import pytest


def pytest_addoption(parser):
    parser.addoption("--rewrite-golden", action="store_true", help="write the golden files, then compare")


@pytest.fixture
def golden(request):
    """Compares a text with the file of that name in the folder `golden`, beside the test."""

    def compare(name, text):
        path = request.path.with_name("golden") / name
        if request.config.getoption("--rewrite-golden"):
            path.parent.mkdir(exist_ok=True)
            path.write_text(text, encoding="utf-8")
        assert text == path.read_text(encoding="utf-8"), "if this is meant, run with --rewrite-golden"

    return compare
