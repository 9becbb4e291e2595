"""What a MySQL error means for the operation, whichever driver brought it."""

from pymysql import err

from coordinators.model import Failed, Invalid, LockTimeout, ReadOnly, Refused, SerializationFailure

# NOT NULL, unique, foreign keys, CHECK, a view's check, out of range.
_REFUSED = {1048, 1062, 1586, 1216, 1217, 1451, 1452, 3819, 1369, 1264, 1690}
_TRANSIENT = {
    *(3024, 3572),  # lock waits
    *(1399, 1402, 1440, 1613, 1614),  # XA states
    *(1040, 1053, 1317, 1180, 1114, 1021),  # a server that is stopping or full
    *(3100, 3101),  # a replication plugin failed the commit, as semi-synchronous does while the server stops
}
_NAMED = {
    1205: LockTimeout,
    1213: SerializationFailure,  # a deadlock, which is how InnoDB keeps every level
    **dict.fromkeys((1290, 1792, 1836), ReadOnly),
}
_CLOSED = {1152, 1158, 1159, 1160, 1161, 1927, 4031}
# uvloop raises RuntimeError for a write to a connection that was reset a moment ago.
DRIVER_ERRORS = (err.MySQLError, OSError, EOFError, RuntimeError)
_AMBIGUOUS_COLUMN = 1052  # a mistake in SQL, though its SQLSTATE is a broken constraint's
_SIGNALLED = (1643, 1644)
# The server's own numbers, and those of proxies. SIGNAL may choose any other.
_RESERVED = (range(1000, 2000), range(3000, 5000), range(6000, 7000), range(9000, 10000))


def by_sqlstate(code: int, state: str, text: str) -> Refused | Failed | None:
    """What an error means whatever its number, which SIGNAL may choose. None if the number decides."""
    if state.startswith(("23", "44", "45")) and code != _AMBIGUOUS_COLUMN:
        return Refused(text)
    if not state or (state == "HY000" and (0 <= code < 1000 or 2000 <= code < 3000)):
        return None  # from the driver, or from a router that has lost its server
    if code in _SIGNALLED or not any(code in numbers for numbers in _RESERVED):
        return Failed(text) if state.startswith(("08", "40")) else Refused(text)
    return None


def by_number(code: int, text: str) -> Refused | Failed | Invalid:
    if code in _REFUSED:
        return Refused(text)
    if code in _NAMED:
        return _NAMED[code](text)
    return Failed(text) if is_lost(code) or code in _TRANSIENT else Invalid(f"{text} (error {code})")


def is_lost(code: int) -> bool:
    """Whether the connection has ended."""
    return code < 1000 or 2000 <= code < 3000 or code in _CLOSED
