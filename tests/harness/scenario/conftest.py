import pytest

from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG


@pytest.fixture
def scenario_of(tmp_path):
    def load(text, *sets, protocols=()):
        (tmp_path / "s.toml").write_bytes(text.encode())
        return load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG, sets=sets, protocols=protocols)

    return load
