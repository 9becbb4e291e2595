"""The table of fault kinds. A new one is a file in kinds/ and a line here."""

from collections.abc import Mapping

from harness.faults.fault_type import FaultType
from harness.faults.kinds import drop_reply, duplicate, failover, heuristic, link, outage

FAULTS: Mapping[str, FaultType] = {
    "kill": outage.KILL,
    "stop": outage.STOP,
    "pause": outage.PAUSE,
    "failover": failover.FAILOVER,
    "partition": link.PARTITION,
    "delay": link.DELAY,
    "reset": link.RESET,
    "drop-reply": drop_reply.DROP_REPLY,
    "duplicate": duplicate.DUPLICATE,
    "heuristic": heuristic.HEURISTIC,
}
