"""Which worker runs a test, and for how long that worker keeps a dear fixture.

A file's tests stay together. So do all the files that use one of `DEAR`, which is then made once.
"""

import pytest

DEAR = ("old", "served", "reported")
USES = pytest.StashKey[set]()  # the fixtures that a test's group may need
_made = {}


def _fixtures(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else ()
    return {*item.fixturenames, *(["servers"] if item.get_closest_marker("server") else [])} - {*parameters}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    joined = {item.path: name for item in items for name in DEAR if name in _fixtures(item)}
    uses = {}
    for item in items:
        group = joined.get(item.path) or item.nodeid.partition("::")[0]
        item.add_marker(pytest.mark.xdist_group(group))
        item.stash[USES] = uses.setdefault(group, set())
        item.stash[USES] |= _fixtures(item)
    # The longest groups go first, so that none is left to run alone at the end.
    items.sort(key=lambda item: [name not in item.stash[USES] for name in (*DEAR, "servers")])


@pytest.hookimpl(tryfirst=True)
def pytest_fixture_setup(fixturedef, request):
    if fixturedef.scope == "session" and fixturedef.argname in (*DEAR, "servers"):
        _made[fixturedef.argname] = fixturedef, request


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(nextitem):
    """Idle servers take their share of the machine, so they end once no test of theirs is next."""
    for name in [name for name in _made if nextitem and name not in nextitem.stash[USES]]:
        fixturedef, request = _made.pop(name)
        fixturedef.finish(request)
