"""Values whose text does not mean, to the next statement, what the column held."""

import struct


class Rounded(float):
    """From a MySQL FLOAT, of which the server sends only six digits."""


def single(text: str | bytes) -> float:
    """A four-byte float, widened as the servers widen it to compare: its 0.1 is not a double's 0.1."""
    widened: float = struct.unpack("f", struct.pack("f", float(text)))[0]
    return widened
