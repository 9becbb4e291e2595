"""From format 1, which versions 0.1 and 0.2 wrote, to today's. No other code knows that format.

The files stay as they are, and each record is brought up to date as it is read. A record that is up to
date is left alone.
"""

import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from harness.runfolder.records import NO_TRAFFIC, FaultRecord, InvariantRecord, OffendingRow, Run, Trial
from harness.scenario.secrets import command_label, scrubbed, secrets_of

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
_TARGETS = {"coordinator": "the coordinator", "log": "the log", "broker": "the broker", "": "any process"}
_COMMAND = re.compile(r"system\..+\.start")


def migrate_trial(trial: Trial) -> Trial:
    trial.about = trial.about or _PROTOCOLS.get(trial.protocol, "")
    if not trial.servers:  # each engine had one server, named after it
        trial.store_servers = dict(trial.engines)
        used = {*trial.engines.values(), *trial.cost.processes, *(f.target for f in trial.faults if f.fired)}
        trial.servers = {name: engine for name, engine in _SERVERS.items() if name in used}
    for invariant in trial.evidence.invariants:
        _migrate_invariant(invariant, trial.number)
    for fault in trial.faults:
        _migrate_fault(fault)
    if commands := _commands(trial.scenario):
        trial.scenario |= {key: command_label(words) for key, words in commands.items()}
        trial.unjudged = [_without_log(text) for text in trial.unjudged]
        for caveat in trial.caveats:
            caveat.text = _without_log(caveat.text)
    return trial


def migrate_reasons(trial_folder: Path, reasons: "pd.Series[Any]") -> "pd.Series[Any]":
    """The reasons in a service's answers, without the secrets that its command was given."""
    commands = _commands(json.loads((trial_folder / "trial.json").read_bytes())["scenario"])
    if not commands:
        return reasons
    secrets = secrets_of([word for words in commands.values() for word in words], trial_folder)
    return reasons.map(lambda reason: scrubbed(reason, secrets), na_action="ignore")


def migrate_store(entry: Any) -> Any:
    """A store in databases.json. Each engine had one server, named after it."""
    if isinstance(entry, dict) and not entry.get("server"):
        return entry | {"server": entry.get("engine")}
    return entry


def migrate_run(run: Run) -> Run:
    run.fault_kinds = run.fault_kinds or list(_FAULTS)
    return run


def _migrate_invariant(invariant: InvariantRecord, number: int) -> None:
    """The first offending rows were saved only as text: "east: 1, -5; west: 2, -9"."""
    if invariant.holds is False and not invariant.rows:
        for store, cells in re.findall(r"(?:^|; )([^:;]+): (.*?)(?=; [^:;]+: |$)", invariant.detail):
            named = re.search(rf"(?<![\w-])t{number}-\d+(?![\w-])", cells)
            invariant.rows.append(OffendingRow(store=store, cells=[cells], op_id=named[0] if named else None))


def _migrate_fault(fault: FaultRecord) -> None:
    if not fault.words and fault.kind in _FAULTS:
        fault.words = _FAULTS[fault.kind].format(_TARGETS.get(fault.target, fault.target))
        fault.crashes = fault.kind == "kill"
    # A reset that lasted may have broken later connections.
    lifted_at_once = fault.lifted_s is not None and fault.lifted_s - (fault.struck_s or 0) < 0.01
    if fault.note == "broke 0 connections" and lifted_at_once:
        fault.note = NO_TRAFFIC


def _commands(scenario: dict[str, Any]) -> dict[str, list[str]]:
    """A service's commands were saved word for word."""
    return {
        key: words for key, words in scenario.items() if _COMMAND.fullmatch(key) and isinstance(words, list)
    }


def _without_log(text: str) -> str:
    """An error was saved with the last lines of the service's log."""
    return text.partition("\n")[0]
