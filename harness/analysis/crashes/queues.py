"""The messages that an operation leaves in a broker, as rows of a table named STORE.QUEUE."""

from harness.analysis.crashes.differences import Difference
from harness.analysis.crashes.rows import Row
from harness.runfolder.crashes import Queued
from harness.runfolder.rows import Values

_MESSAGE: Values = {"message": "not acknowledged"}  # they are counted, and not read


def message_rows(queued: Queued) -> list[Row]:
    return [
        Row(store, f"{store}.{queue}", None, _MESSAGE, _MESSAGE)
        for store, counts in queued.items()
        for queue, count in counts.items()
        for _ in range(count)
    ]


def is_of_messages(difference: Difference) -> bool:
    row = difference.rows[0]
    return _MESSAGE in (row.found, row.whole)
