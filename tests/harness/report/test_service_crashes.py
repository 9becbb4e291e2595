"""The report of a user's service that was crashed at its commits."""

import pandas as pd
import pyarrow as pa

from harness.analysis.crashes.ends import Norm
from harness.report.writer import write_report
from harness.runfolder.crashes import Crash
from harness.runfolder.history import save_run, save_trial, trial_folder
from harness.runfolder.records import FaultRecord, KindRecord, Run, Trial
from harness.runfolder.tables import CLIENTS
from tests.harness.analysis.crashes.shop import Shop
from tests.harness.report.reading import commands, rows

SOUND = {point.name: Shop.whole for point in Norm(Shop().lesson()).points} | {
    "before-commit:db": lambda _: []
}


def report_of(folder, ends):
    """`ends` has the commits that follow the kill at each point, or None where it was never reached."""
    shop, times = Shop(), {"rate_per_s": None, "warmup_s": 0, "duration_s": 60, "timeout_s": 5}
    lesson = shop.lesson()
    for number, (point, commits) in enumerate(ends.items(), 1):
        episode = commits and shop.episode(commits, "unknown", watched_s=60)
        trial = Trial(
            **{"number": number, "protocol": "shop", "control": False, "expect_violation": False, **times},
            **{"repeat": 0, "seed": 1, "settings": {"point": point}, "scenario": {}, "workload": "none"},
            kinds=[KindRecord(name="checkout", steps=[])],
            own=True,
            faults=[FaultRecord(kind="kill", target="coordinator", point=point, fired=bool(commits))],
            crash=Crash(lesson=lesson, point=point, struck=commits and "coordinator", episode=episode),
        )
        client = {"op_id": "t0-1", "kind": 0, "scheduled_s": 0, "sent_s": 0, "answered_s": 0.1, "resends": 0}
        clients = pa.Table.from_pylist([client | {"outcome": "unknown", "params": "{}"}], CLIENTS)
        save_trial(trial_folder(folder, number, "shop"), trial, {"clients": clients} if commits else {})
    planned = {"planned_trials": len(ends), "crash_points": {"shop": list(SOUND)}}
    save_run(folder, Run(command="crash", scenario="shop", started="2030-01-01T00:00:00Z", **planned))
    return write_report([folder])


def test_it_names_the_commits_the_tables_and_the_rows(tmp_path, golden):
    report = report_of(
        tmp_path,
        SOUND
        | dict.fromkeys(["after-commit:db", "before-commit:db:2"], lambda s: [s.place()])
        | {"after-commit:db:2": lambda s: [s.place(), s.pay(), s.pay(), s.finish()]}
        | {"before-commit:db:3": lambda s: [s.place(order={"tries": "<b>2|"}), s.pay(), s.finish()]},
    )
    golden("service-crashes.md", (tmp_path / "decision.md").read_text())
    assert "<b>2" not in (tmp_path / "report.html").read_text()
    assert report.exit_status == 1
    assert commands(report)[0] == "indoubt crash trials/002-shop/scenario.toml --point after-commit:db"
    assert [(d["table"], d["kind"]) for d in report.summary["trials"][3]["differences"]] == [
        ("account", "value")
    ]
    effects = pd.read_parquet(tmp_path / "operations.parquet")["effect"]
    assert list(effects) == ["none", "partial", "partial", "partial", "partial", "whole"]


def test_it_is_called_consistent_everywhere_only_if_every_point_was_crashed(tmp_path):
    whole = report_of(tmp_path / "whole", SOUND)
    assert (whole.document.answer.tone, whole.exit_status) == ("good", 0)
    assert whole.summary["coverage"] == {"shop": {"points": 6, "crashed": 6}}
    part = report_of(tmp_path / "part", {"after-commit:db": Shop.whole})
    assert (part.document.answer.tone, part.exit_status) == ("unsure", 0)
    assert [row["Killed after"].text for row in rows(part, "commits-1")] == ["whole", *["not crashed"] * 2]
    missed = report_of(tmp_path / "missed", SOUND | {"after-commit:db:2": None})
    assert (missed.document.answer.tone, missed.exit_status) == ("unsure", 3)
    assert missed.summary["coverage"] == {"shop": {"points": 6, "crashed": 5}}
