"""Fills in what earlier versions did not save. These tables describe those versions, and never grow."""

from harness.runfolder.records import Run, Trial

_PROTOCOLS = {
    "2pc": "Two-phase commit: every store prepares, then all commit. It has a decision log and recovery.",
    "saga": "An orchestrator commits one step at a time, through a broker, and undoes them on a refusal.",
    "saga-direct": "The same orchestrator, calling the stores itself with no broker.",
    "choreography": "A saga with no orchestrator: services react to each other's events.",
    "dual-write": "Commits each store in turn and remembers nothing. A control, and the cost baseline.",
    "2pc-no-log": "Two-phase commit whose recovery rolls back whatever it finds. A control.",
    "saga-no-inbox": "A saga that applies a repeated message again. A control.",
    "saga-no-outbox": "A saga that publishes once after the commit, and never resends. A control.",
    "saga-publish-first": "A saga that publishes before the commit. A control.",
    "sqlalchemy": "SQLAlchemy's two-phase session.",
    "dbos": "A DBOS workflow with undo and an inbox.",
}
_FAULTS = {
    "kill": "{} was killed",
    "stop": "{} was shut down",
    "pause": "{} was frozen",
    "partition": "{} was cut off",
    "delay": "traffic to {} was delayed",
    "reset": "connections to {} were reset",
    "drop-reply": "a reply from {} was lost",
    "duplicate": "{} delivered messages twice",
    "heuristic": "a prepared branch in {} was rolled back by hand",
}
_SERVERS = {
    "postgres": "postgres",
    "mysql": "mysql",
    "redis": "redis",
    "log": "postgres",
    "broker": "mosquitto",
}
_WITH_ARTICLE = ("coordinator", "log", "broker")


def migrate_trial(trial: Trial) -> Trial:
    trial.about = trial.about or _PROTOCOLS.get(trial.protocol, "")
    if not trial.servers:  # each engine had one server, named after it
        trial.store_servers = dict(trial.engines)
        used = {*trial.engines.values(), *trial.cost.processes, *(f.target for f in trial.faults if f.fired)}
        trial.servers = {name: engine for name, engine in _SERVERS.items() if name in used}
    for fault in trial.faults:
        if not fault.words and fault.kind in _FAULTS:
            target = "the " * (fault.target in _WITH_ARTICLE) + (fault.target or "any process")
            fault.words, fault.crashes = _FAULTS[fault.kind].format(target), fault.kind == "kill"
    return trial


def migrate_run(run: Run) -> Run:
    run.fault_kinds = run.fault_kinds or list(_FAULTS)
    return run
