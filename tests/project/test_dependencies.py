"""What is imported is declared, since a library that comes with another may vanish, and the reverse."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PACKAGES = ("coordinators", "workloads", "harness")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
NEEDED = [Requirement(line) for line in PROJECT["dependencies"]]
FOR_PEERS = [Requirement(line) for line in PROJECT["optional-dependencies"]["peers"]]


@cache
def imported(path):
    modules = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def test_every_library_that_the_source_imports_is_declared():
    providers, undeclared = packages_distributions(), {}
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        allowed = NEEDED + FOR_PEERS if path.is_relative_to(ROOT / "coordinators/peers") else NEEDED
        names = {canonicalize_name(requirement.name) for requirement in allowed}
        for module in imported(path) - {*sys.stdlib_module_names, *PACKAGES}:
            if names.isdisjoint(map(canonicalize_name, providers.get(module, [module]))):
                undeclared[module] = str(path.relative_to(ROOT))
    assert undeclared == {}


def test_every_library_that_is_declared_is_imported():
    providers = packages_distributions()
    modules = {
        name for package in PACKAGES for path in (ROOT / package).rglob("*.py") for name in imported(path)
    }
    used = {canonicalize_name(name) for module in modules for name in providers.get(module, [])}
    assert [str(each) for each in NEEDED + FOR_PEERS if canonicalize_name(each.name) not in used] == []


def test_the_pinned_versions_are_within_the_declared_bounds():
    lines = (line.partition("==") for line in (ROOT / "constraints.txt").read_text().split())
    pins = {canonicalize_name(name): version for name, _, version in lines}
    outside = [
        str(each) for each in NEEDED + FOR_PEERS if pins[canonicalize_name(each.name)] not in each.specifier
    ]
    assert outside == []
