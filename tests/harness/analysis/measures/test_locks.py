from tests.harness.analysis.planted import Planted


def test_the_locks_figures_follow_from_its_events():
    trial = Planted(scenario={"lock.key": "a/{account}"})
    for op_id, account, times in [
        ("holder", 1, {"asked": 2.0, "held": 2.0, "lost": 2.5}),
        ("waiter", 1, {"asked": 2.1, "queued": 2.2, "held": 3.1, "released": 3.2}),
        ("neck and neck", 1, {"asked": 2.15, "queued": 2.16, "held": 2.55, "released": 2.6}),
        ("overtaker", 1, {"asked": 2.7, "held": 2.7, "released": 2.8}),
        ("other key", 2, {"asked": 2.7, "held": 2.7, "released": 2.8}),
        ("gave up", 1, {"asked": 2.0, "queued": 2.1, "missed": 5.0}),
    ]:
        trial.op(op_id, params={"account": account})
        for mark, t_s in times.items():
            trial.event(t_s, f"lock-{mark}", op_id, value=2 * (mark != "asked"))
    trial.event(6, "lock-asked", "holder", verb="undo").event(
        9.9, "lock-held", "holder", verb="undo", value=2
    )
    figures = trial.analyse().summary.lock.model_dump()
    assert figures.pop("wait_ms")["max"] == 3000
    assert figures == {
        "requests": 6,
        "availability": round(5 / 6, 6),
        "fairness": 4 / 5,
        "commands_per_acquisition": 30 / 6,
        "expired": 1,
        "taken_again": 1,
        "fenced": 0,
    }


def test_a_lost_write_was_acknowledged_and_has_no_witness():
    trial = Planted().op("kept", did="do0 do1").op("half gone", did="do1").op("never answered", "unknown")
    for op_id in ("kept", "half gone"):
        trial.action(op_id, "do0", applied=[2.1, 2.2]).action(op_id, "do1", applied=2.3)
    summary = trial.action("never answered", "do0", apply_sent=2.1).analyse().summary
    assert (summary.lost_writes, summary.lock) == (1, None)
