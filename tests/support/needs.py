"""What a test needs beyond Python: servers and a browser, which `make quick` does without, and programs."""

import os
import shutil
import sys

import pytest
from playwright.async_api import Error, async_playwright

PACKAGES = {"git": "git", "pgbouncer": "pgbouncer"}  # Debian's, by program

# Where tests/install.sh unpacks them. It is set on import: after a later change, no command could run warm.
os.environ["PATH"] += f":/usr/sbin:{sys.prefix}/programs/bin"


def pytest_configure(config):
    config.addinivalue_line("markers", "server: starts a server; implied by the fixture `servers`")
    config.addinivalue_line("markers", "browser: starts Chromium; implied by the fixture `browser`")
    config.addinivalue_line("markers", "needs(program): runs this program")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "servers" in item.fixturenames:
            item.add_marker(pytest.mark.server)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


def pytest_runtest_setup(item):
    for name in (name for marker in item.iter_markers("needs") for name in marker.args):
        if not program(name):
            pytest.skip(f"{name} is not installed (on Debian, the package {PACKAGES[name]})")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing. {report.longrepr[-1]}"
    return report


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("skipped", []):
        terminalreporter.line(f"{report.nodeid}: {report.longrepr[-1]}")


def program(name):
    return shutil.which(name)


@pytest.fixture(scope="module")
async def browser():
    """Debian's Chromium with no window, or else the one that `make test` had Playwright download."""
    async with async_playwright() as playwright:
        path = program("chromium-headless-shell")
        try:
            launched = await playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])
        except Error:
            if path:
                raise
            pytest.skip("Chromium is not installed (on Debian, the package chromium-headless-shell)")
        yield launched
