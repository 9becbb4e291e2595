"""Code asks what an engine can do. Only its own folders and a few tables know what it is called."""

import ast
from pathlib import Path

from coordinators.engines import TRAITS
from harness.engines.table import ENGINES

ROOT = Path(__file__).parents[2]
NAMES = {*ENGINES, "postgresql"}
OWN_FOLDERS = {*ENGINES, "mqtt.py", "peers"}  # a peer's library has dialects of its own
TABLES = {
    # In the layers that have code for each engine.
    "coordinators/engines.py",
    "coordinators/model.py",
    "coordinators/stores/database.py",
    "coordinators/stores/tail.py",
    "workloads/dialects.py",
    "workloads/sql_fit.py",
    "workloads/witness.py",
    "harness/engines/table.py",
    # Names that users type or have saved.
    "workloads/programs.py",
    "harness/cli.py",
    "harness/runfolder/migration.py",
    "harness/scenario/keys.py",
    "harness/scenario/model.py",
}


def lines_that_name_one(source, is_table):
    """A table may hold a name, and still may not compare anything with one."""
    tree = ast.parse(source)
    parts = [node for node in ast.walk(tree) if isinstance(node, ast.Compare)] if is_table else [tree]
    constants = (node for part in parts for node in ast.walk(part) if isinstance(node, ast.Constant))
    return [node.lineno for node in constants if node.value in NAMES]


def test_no_engine_is_named_outside_its_folders_and_the_tables():
    packages = (ROOT / name for name in ("coordinators", "workloads", "harness"))
    paths = (path.relative_to(ROOT) for package in packages for path in package.rglob("*.py"))
    found = [
        f"{path}:{line}"
        for path in paths
        if not OWN_FOLDERS.intersection(path.parts)
        for line in lines_that_name_one((ROOT / path).read_text(), str(path) in TABLES)
    ]
    assert found == []


def test_a_name_is_found():
    source = 'TABLE = {"redis": 1}\nis_sql = engine != "redis"'
    assert [lines_that_name_one(source, is_table) for is_table in (False, True)] == [[1, 2], [2]]


def test_each_engines_traits_are_those_of_its_code():
    for name, traits in TRAITS.items():
        engine, is_sql = ENGINES[name], traits.language == "sql"
        assert (engine.title, bool(engine.replication)) == (traits.title, traits.has_standby)
        assert bool(engine.storage) == bool(traits.language)
        assert bool(engine.outside) == traits.outside
        assert not engine.storage or engine.storage.sql == bool(engine.storage.catalogue) == is_sql
