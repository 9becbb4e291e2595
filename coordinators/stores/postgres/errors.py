"""What a PostgreSQL error means for the operation, whichever driver brought it."""

from coordinators.model import Failed, Invalid, LockTimeout, Refused

# A constraint, RAISE, ASSERT, out of range, a view's check.
_REFUSED = ("23", "P0001", "P0004", "22003", "44")
# Connections, deadlocks, resources, a server that is stopping or cannot write.
_TRANSIENT = ("08", "40", "53", "55006", "57", "58")
_LOCK_TIMEOUT = "55P03"


def by_sqlstate(code: str, text: str, source_function: str | None) -> Refused | Failed | Invalid:
    if code == _LOCK_TIMEOUT:
        return LockTimeout(text)
    if code.startswith(_TRANSIENT) and code != "53400":  # that is a limit in the server's settings
        return Failed(text)
    if code.startswith(_REFUSED) or source_function == "exec_stmt_raise":  # RAISE may choose its own code
        return Refused(text)
    return Invalid(f"{text} (SQLSTATE {code})")
