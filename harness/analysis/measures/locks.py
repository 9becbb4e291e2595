"""What a saga's lock cost: waiting, fairness, commands and availability."""

import json

import numpy as np
import pandas as pd

from coordinators.marks import Mark
from harness.analysis.audit.arrays import Floats, TrialArrays, earliest
from harness.analysis.measures.figures import distribution, share
from harness.analysis.summary import LockFigures

_COUNTING_COMMANDS = (
    *(Mark.LOCK_QUEUED, Mark.LOCK_HELD, Mark.LOCK_MISSED),
    *(Mark.LOCK_RELEASED, Mark.LOCK_LOST, Mark.LOCK_CHECKED),
)


def lock_figures(arrays: TrialArrays) -> LockFigures | None:
    """Waits, fairness and availability are of each operation's first request; a step's later one is apart."""

    def first(mark: Mark) -> Floats:
        events = arrays.events(mark)
        return earliest(arrays.size, np.where(events["verb"] < 0, events["op_id"], -1), events["t_s"])

    if not len(arrays.events(Mark.LOCK_ASKED)):
        return None
    asked, queued, held, missed = map(
        first, (Mark.LOCK_ASKED, Mark.LOCK_QUEUED, Mark.LOCK_HELD, Mark.LOCK_MISSED)
    )
    requests, granted = (int(np.isfinite(times).sum()) for times in (asked, held))
    acquisitions = arrays.events(Mark.LOCK_HELD)
    return LockFigures(
        requests=requests,
        availability=share(granted, requests),
        wait_ms=distribution(1000 * (np.fmin(held, missed) - asked)[arrays.in_window]),
        fairness=share(granted - _overtakers(arrays, asked, queued, held), granted),
        commands_per_acquisition=share(
            float(arrays.events(*_COUNTING_COMMANDS)["value"].sum()), len(acquisitions)
        ),
        expired=len(arrays.events(Mark.LOCK_LOST)),
        taken_again=int((acquisitions["verb"] >= 0).sum()),
        fenced=len(arrays.events(Mark.FENCED)),
    )


def _overtakers(arrays: TrialArrays, asked: Floats, queued: Floats, held: Floats) -> int:
    """Operations that were served before one that had already been told to wait when they asked."""
    template, params = arrays.trial.scenario["lock.key"], arrays.history.clients["params"]
    ops = np.flatnonzero(np.isfinite(held[: len(params)]) & params.notna().to_numpy())
    params = params.iloc[ops]
    keys = [
        template.format_map({**json.loads(text), "op_id": id})
        for text, id in zip(params, arrays.ids[ops], strict=True)
    ]
    frame = pd.DataFrame({"key": keys, "asked": asked[ops], "queued": queued[ops], "held": held[ops]})
    waiters = frame.dropna().sort_values("queued")
    if waiters.empty:
        return 0
    waiters["last_served"] = waiters.groupby("key")["held"].cummax()
    pairs = pd.merge_asof(
        frame.dropna(subset="asked").sort_values("asked"),
        waiters[["key", "queued", "last_served"]],
        left_on="asked",
        right_on="queued",
        by="key",
    )
    return int((pairs["last_served"] > pairs["held"]).sum())
