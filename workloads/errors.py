"""The one error for bad input, and how several unknown keys come to share it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MOST_SHOWN = 20

_unknown_keys: ContextVar[dict[str, str] | None] = ContextVar("unknown_keys", default=None)


class InputError(Exception):
    """Its text names the file, the key and the cause. The command exits with status 2."""


def unknown_key(place: str, cause: str) -> None:
    """Refuse a key: at once, or at the end of `one_error` if reading can go on until then."""
    found = _unknown_keys.get()
    if found is None or len(found) == MOST_SHOWN:
        raise InputError(f"{place}: {cause}")
    found.setdefault(place, f"{place}: {cause}")


@contextmanager
def one_error(worded: Callable[[str], str] = str) -> Iterator[None]:
    """Raise one error for every unknown key of the block. `worded` adds where an error arose.

    Another error is left out beside them, since it may only follow from one. Blocks may be nested.
    """
    outer, found = _unknown_keys.get(), dict[str, str]()
    token = _unknown_keys.set(found)
    failure = None
    try:
        yield
    except InputError as error:
        failure = worded(str(error))
    finally:
        _unknown_keys.reset(token)
    if outer is not None:
        outer.update({place: worded(text) for place, text in found.items() if place not in outer})
    elif found:
        failure = "\n".join(map(worded, found.values()))
    if failure:
        raise InputError(failure)
