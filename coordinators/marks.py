"""What a recorded event means to the measures, whichever protocol recorded it."""

from enum import StrEnum


class Mark(StrEnum):
    NONE = ""  # only for an operation's timeline

    # An action in a local transaction. These carry op_id, store, step and verb.
    STARTED = "started"  # about to run its statements (2PC branches too)
    REFUSED = "refused"  # a rule or a constraint said no (2PC branches too); detail is the reason
    APPLY_SENT = "apply-sent"  # about to send COMMIT; a retry records it again
    APPLIED = "applied"  # COMMIT was answered
    SEEN = "seen"  # the observer first saw the action's witness (2PC branches too)

    # A 2PC branch. These carry attempt and store; the saved history has op_id as well.
    PREPARE_SENT = "prepare-sent"
    PREPARED = "prepared"
    COMMIT_SENT = "commit-sent"
    COMMITTED = "committed"
    ROLLBACK_SENT = "rollback-sent"
    ROLLED_BACK = "rolled-back"
    GONE = "gone"  # the server answered a commit or rollback with "no such branch"
    LISTED = "listed"  # in the server's list of prepared branches; stamped when the scan began
    UNLISTED = "unlisted"  # the observer had seen it listed and now does not; stamped when the scan ended
    SCANNED = "scanned"  # carries store only: a whole scan, stamped when it ended; value is its seconds

    # Messages and retries.
    PUBLISHED = "published"  # a message's first sending by a relay; value is its lag in ms
    RESENT = "resent"
    DUPLICATE = "duplicate"  # absorbed by an inbox or by the saga's state
    EXPIRED = "expired"  # a command was dead-lettered
    BACKLOG = "backlog"  # carries store only; value is the undelivered messages that one relay holds
    RETRY = "retry"  # a transient failure; detail is the reason

    # A saga's lock. These carry op_id, and verb if a step takes the lock again; detail is the lock's key.
    # Value is the commands sent to the lock server since the last of these.
    LOCK_ASKED = "lock-asked"
    LOCK_QUEUED = "lock-queued"  # the first answer that another holds it
    LOCK_HELD = "lock-held"
    LOCK_MISSED = "lock-missed"  # the wait ran out
    LOCK_RELEASED = "lock-released"  # or left to expire, if the server did not answer
    LOCK_LOST = "lock-lost"  # it had expired by the time of its release
    LOCK_CHECKED = "lock-checked"  # a step that cannot turn back asked whether its saga still holds it
    FENCED = "fenced"  # a store refused a stale token; carries store, step and verb
