"""What a recorded event means to the measures, whichever protocol recorded it."""

from enum import StrEnum

BATCHED = 1  # the value of APPLY_SENT, PREPARE_SENT or COMMIT_SENT when the last statements go with it


class Mark(StrEnum):
    NONE = ""  # only for an operation's timeline

    # An action in a local transaction, or a call to an API store. These carry op_id, store, step and verb.
    STARTED = "started"  # about to run its statements (2PC branches too); value: seconds spent opening it
    REFUSED = "refused"  # a rule or a constraint said no (2PC branches too); detail is the reason
    APPLY_SENT = "apply-sent"  # about to send COMMIT; a retry records it again
    APPLIED = "applied"  # COMMIT was answered
    SEEN = "seen"  # the observer first saw the action's witness (2PC branches too)

    # Where an action's time went, in a local transaction or a branch. Value is the round trips on its
    # connection since the last of these, as it is for APPLIED. Statements that went with a commit or prepare
    # have no round trip of their own, and are stamped as long before its answer as the server says it took.
    READ = "read"  # statements that take no lock were answered
    WROTE = "wrote"  # statements that take locks were answered
    FAILED = "failed"  # this try ended in a transient error, or ran out of time
    LOCK_TIMEOUT = "lock-timeout"  # the same, where the server gave up waiting for a lock
    RELEASED = "released"  # what was open and not prepared has been rolled back, or its connection closed
    OPENED = "opened"  # about to write an inbox entry with no action
    RECORDED = "recorded"  # that was committed

    # Work outside the stores, stamped when it ended. Value is its seconds.
    DELAYED = "delayed"  # a step's delay
    LOGGED = "logged"  # a durable write to the protocol's log
    LOG_READ = "log-read"
    COUNTED = "counted"  # a peer has its reply; value is all its round trips, which follow each other

    # A 2PC branch, or a one-phase commit. These carry attempt and store; the saved history has op_id as well.
    PREPARE_SENT = "prepare-sent"
    PREPARED = "prepared"
    COMMIT_SENT = "commit-sent"
    COMMITTED = "committed"
    ROLLBACK_SENT = "rollback-sent"
    ROLLED_BACK = "rolled-back"
    GONE = "gone"  # the server answered a commit or rollback with "no such branch"
    MIXED = "mixed"  # it was to commit and is lost, and the log now says so
    DEFIED = "defied"  # it has committed though its attempt was aborted, and the log now says so
    RESTORED = "restored"  # the log had lost its commit, and a sibling's marker showed it
    LISTED = "listed"  # in the server's list of prepared branches; stamped when the scan began
    UNLISTED = "unlisted"  # the observer had seen it listed and now does not; stamped when the scan ended
    SCANNED = "scanned"  # carries store only: a whole scan, stamped when it ended; value is its seconds

    # Read from the wire, where no step is known. These carry store, and op_id if the transaction named one.
    SHOWN = "shown"  # a change to the workload's tables committed; with no answer, up to `value` seconds ago
    HELD = "held"  # its locks there were held for `value` seconds; with an attempt, the branch has them still

    # Messages and retries.
    PUBLISHED = "published"  # a message's first sending by a relay; value is its lag in ms
    RESENT = "resent"
    DUPLICATE = "duplicate"  # absorbed by an inbox or by the saga's state
    EXPIRED = "expired"  # a command was dead-lettered
    BACKLOG = "backlog"  # carries store only; value is the undelivered messages that one relay holds
    RETRY = "retry"  # a transient failure; detail is the reason
    NOT_SERIALIZED = "not-serialized"  # a serialization failure; value: the try's seconds, with its pause

    # An API store's own account of a call. These carry op_id, store, step and verb.
    CALLED = "called"  # it arrived
    SERVED = "served"  # it took effect
    REPEATED = "repeated"  # its key was known, so it got the first answer
    WITHHELD = "withheld"  # its answer is lost
    ERRED = "erred"  # it was answered with an error; value is the status
    MISMATCHED = "mismatched"  # its key was known with other parameters, so it was turned away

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
