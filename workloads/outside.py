"""The [store.NAME] tables of outside stores: what a user's service reaches beside its databases."""

from collections.abc import Mapping

from coordinators.engines import traits
from workloads.model import OutsideStore
from workloads.reading import Table, find, shown
from workloads.routes import read_routes

_KEYS = ("engine", "port", "password")


def is_outside(engine: str, store: Table, has_steps: bool) -> bool:
    """Redis can hold steps too. It is outside if nothing but the service could use it."""
    has = traits(engine)
    return has.outside and (not has.language or (not has_steps and store.values.keys() <= set(_KEYS)))


def read_outside(name: str, engine: str, store: Table, port: int) -> OutsideStore:
    if traits(engine).has_routes:
        return OutsideStore(name, engine, port, read_routes(store.only(("engine", "port", "route"))))
    for key in sorted(store.values.keys() - set(_KEYS)):
        cause = f"a {engine} store begins empty, and takes only these keys: {', '.join(_KEYS)}"
        raise store.error(key, cause)
    if not isinstance(store.get("password", True), bool):  # the error must not repeat it
        raise store.error("password", "must be true or false; indoubt chooses the password itself")
    return OutsideStore(name, engine, port, needs_password=store.values.get("password", True))


def refuse_outside(table: Table, key: str, name: str, outside: Mapping[str, OutsideStore]) -> None:
    """Raises InputError if `name`, which a step or an invariant has at `key`, is an outside store."""
    if found := find(name, outside):
        cause = f"{shown(found)} is a {outside[found].engine} store, which only a service of your own can use"
        raise table.error(key, f"{cause}; name the database that its consumers write to")
