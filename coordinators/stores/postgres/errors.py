"""What a PostgreSQL error means for the operation, whichever driver brought it."""

from coordinators.model import Failed, Invalid, LockTimeout, ReadOnly, Refused, SerializationFailure

# A constraint, RAISE, ASSERT, out of range, a view's check.
_REFUSED = ("23", "P0001", "P0004", "22003", "44")
# Connections, deadlocks, resources, a server that is stopping or cannot write.
_TRANSIENT = ("08", "40", "53", "55006", "57", "58")
READ_ONLY = "25006"
_NAMED = {"55P03": LockTimeout, "40001": SerializationFailure, READ_ONLY: ReadOnly}


def by_sqlstate(code: str, text: str, source_function: str | None) -> Refused | Failed | Invalid:
    if code in _NAMED:
        return _NAMED[code](text)
    if code.startswith(_TRANSIENT) and code != "53400":  # that is a limit in the server's settings
        return Failed(text)
    if code.startswith(_REFUSED) or source_function == "exec_stmt_raise":  # RAISE may choose its own code
        return Refused(text)
    return Invalid(f"{text} (SQLSTATE {code})")
