"""What the user's own service did that keeps a trial from showing it consistent, or weakens the result."""

from collections import Counter

import pyarrow as pa

from coordinators.model import Outcome
from harness.analysis.wording import counted
from harness.load.job import WRONG_SHAPE
from harness.runfolder.records import Caveat, Trial

_RIGHT_SHAPE = 'POST /operations must answer with JSON such as {"outcome": "committed", "reason": ""}.'


def add_doubts(trial: Trial, clients: pa.Table, troubles: list[str]) -> None:
    """`troubles` are those of its database connections."""
    rows = clients.select(["kind", "outcome", "reason"]).to_pylist()
    own = [row for row in rows if not trial.kinds[row["kind"]].bystander]
    unknown = Counter(row["reason"] or "" for row in own if row["outcome"] == Outcome.UNKNOWN)
    trial.unjudged += troubles
    if own and unknown.total() == len(own):
        trial.unjudged.append(
            f"no client was told an outcome ({unknown.most_common(1)[0][0] or 'no reason'})"
        )
    if not trial.settled:
        trial.unjudged.append("it had not been quiet for long enough when settle.timeout ended")
    if wrong := Counter({reason: n for reason, n in unknown.items() if reason.startswith(WRONG_SHAPE)}):
        text = (
            f"Under {trial.protocol}, {counted(wrong.total(), 'operation')} got {wrong.most_common(1)[0][0]}."
        )
        trial.caveats.append(Caveat(text=f"{text} {_RIGHT_SHAPE}", protocols=[trial.protocol]))
