"""What a run folder says of its scenario, its trials and its machine. No secret is in any of it."""

import os
import platform
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import psutil
import tomli_w

from coordinators.engines import LOCK_SERVER
from coordinators.model import Verb
from harness.engines.engine import Server
from harness.faults.table import FAULTS
from harness.runfolder.dumps import (
    DUMPS,
    store_all_rows,
    store_dumps,
    store_rows,
    store_shared_rows,
    store_written,
)
from harness.runfolder.manifest import START, Start, save
from harness.runfolder.records import (
    ApiRecord,
    FaultRecord,
    KindRecord,
    Run,
    SearchPlace,
    SearchRange,
    StepRecord,
    Trial,
)
from harness.scenario.faults import fault_table
from harness.scenario.model import Fault, Load, Plan, Probe, Scenario, Setting
from harness.scenario.saving import have_one_workload, plans_document
from harness.scenario.setting import flat_settings
from harness.systems.needs import system_of
from workloads.errors import InputError
from workloads.model import Api, Kind, Workload

NEVER_BEGAN = "logs/never-began"  # marks a folder that has only logs, and is free for another run
_LIBRARIES = ("indoubt", "psycopg", "aiomysql", "aiomqtt", "locust")


def new_folder(out: Path | None, name: str) -> Path:
    """An empty run folder. An earlier run is never overwritten."""
    try:
        if out is None:
            stem = Path("results") / f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
            return next(
                path for n in range(1, 1000) if _claim(path := stem.with_name(stem.name + f"-{n}" * (n > 1)))
            )
        if not _claim(out):
            raise InputError(f"--out: {out} is not empty, and an earlier run is never overwritten")
    except OSError as error:
        raise InputError(f"--out: cannot write to {out or 'results'}: {error.strerror}") from None
    return out


def release_folder(folder: Path, *, remove: bool, keep_logs: bool = False) -> Path | None:
    """Empty a folder in which nothing began, so that the corrected command can use it again.

    Returns the folder of the servers' logs, if those are kept.
    """
    if not {path.name for path in folder.iterdir()} <= {"logs", DUMPS, "scenario.toml", "workload.toml"}:
        return None
    logs = folder / "logs"
    keep_logs = keep_logs and any(path.stat().st_size for path in logs.glob("*.log"))
    for path in list(folder.iterdir()):
        if not path.is_dir():
            path.unlink()
        elif not (keep_logs and path == logs):
            shutil.rmtree(path)
    if keep_logs:
        (folder / NEVER_BEGAN).touch()
        return logs
    if remove:
        folder.rmdir()
    return None


def _claim(folder: Path) -> bool:
    folder.mkdir(parents=True, exist_ok=True)
    if [path.name for path in folder.iterdir()] == ["logs"]:
        with suppress(FileNotFoundError, NotADirectoryError):
            (folder / NEVER_BEGAN).unlink()
            return True
    if any(folder.iterdir()):
        return False
    try:
        (folder / "logs").mkdir()  # of two runs that chose one folder, one fails here
    except FileExistsError:
        return False
    return True


def describe_run(
    scenario: Scenario, command: Literal["run", "crash", "ui"], servers: Mapping[str, Server]
) -> Run:
    libraries = [name for plan in scenario.plans for name in system_of(plan).libraries]
    return Run(
        command=command,
        scenario=scenario.name,
        about=scenario.about,
        baselines=list(scenario.baselines),
        not_modelled=list(scenario.not_modelled),
        started=f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        planned_trials=len(scenario.plans),
        versions={
            **{name: version(name) for name in (*_LIBRARIES, *libraries)},
            "python": platform.python_version(),
            **{name: server.version for name, server in servers.items()},
        },
        fault_kinds=list(FAULTS),
        machine={
            "system": f"{platform.system()} {platform.machine()}",
            "cores": str(os.cpu_count()),
            "memory": f"{psutil.virtual_memory().total / 2**30:.0f} GB",
        },
        server_settings={name: _settings(server, scenario) for name, server in servers.items()},
    )


def _settings(server: Server, scenario: Scenario) -> dict[str, str]:
    """Without those that a trial's own pair of servers would have otherwise."""
    paired = server.local and any(server.name in plan.setting.replicas for plan in scenario.plans)
    differing = server.engine.replication.own_settings if paired and server.engine.replication else ()
    return {key: value for key, value in server.settings.items() if key not in differing}


def describe(plan: Plan, number: int) -> Trial:
    """The part of a trial's record that is known before it runs."""
    setting, system = plan.setting, system_of(plan)
    keys, layout = flat_settings(setting), system.layout(setting)
    unfenced = layout.lock is not None and not layout.fenced and plan.expect_violation
    if setting.faults and "point" not in plan.labels:
        keys["fault"] = [fault_table(fault) for fault in setting.faults]
    return Trial(
        number=number,
        protocol=plan.protocol,
        design=plan.design,
        design_about=plan.design_about,
        design_keys=dict(plan.design_keys),
        about=system.about,
        unfinished_query=layout.unfinished_query,
        parked_query=layout.log.parked if layout.log else "",
        control=system.control or setting.workload.control or unfenced,
        expect_violation=plan.expect_violation,
        repeat=plan.repeat,
        seed=setting.seed,
        settings=dict(plan.labels),
        transaction=plan.transaction,
        scenario=keys,
        slo=dict(setting.slo),
        workload=setting.workload.name,
        workload_about=setting.workload.document.get("about", ""),
        kinds=[_kind(kind) for kind in setting.workload.kinds],
        engines={name: store.engine for name, store in setting.workload.stores.items()},
        outside={name: store.engine for name, store in setting.workload.outside.items()},
        apis={name: _api(store.api) for name, store in setting.workload.stores.items() if store.api},
        servers=layout.servers | ({LOCK_SERVER: setting.engine_of(LOCK_SERVER)} if setting.lock else {}),
        store_servers={name: setting.server_of(name) for name in setting.workload.stores},
        prepares=system.prepares,
        own=bool(layout.service),
        wired=layout.wired,
        not_applicable=system.obstacle(setting),
        adaptive=plan.adaptive,
        search=_place(plan.probe) if plan.probe else None,
        rate_per_s=(mean := setting.load.mean_rate_per_s) and round(mean, 3),
        warmup_s=setting.load.warmup_s,
        duration_s=setting.load.duration_s,
        timeout_s=setting.load.timeout_s,
        caveats=system.caveats(plan.protocol, setting),
    )


def _api(api: Api) -> ApiRecord:
    return ApiRecord(
        idempotent=api.idempotent,
        lost_replies=api.lost_replies,
        errors={str(status): share for status, share in api.errors},
        latency_p50_s=api.latency.p50_s,
        latency_p99_s=api.latency.p99_s,
    )


def _place(probe: Probe) -> SearchPlace:
    return SearchPlace(range=SearchRange(**asdict(probe.search)), value=probe.value, short=probe.short)


def load_notes(load: Load) -> list[str]:
    if not load.rate_per_s or not load.changes:
        return []
    rates = [load.rate_per_s, *(rate for _, rate in load.changes)]
    return [f"The rate moved between {min(rates):g} and {max(rates):g} a second; its mean is given."]


def _kind(kind: Kind) -> KindRecord:
    transaction = kind.transaction
    steps = [
        StepRecord(
            name=step.name,
            store=step.store,
            undo=step.undo is not None or (step.index, Verb.UNDO) in kind.evidence,
            confirm=step.confirm is not None or (step.index, Verb.CONFIRM) in kind.evidence,
            after_commit=step.index >= len(transaction.steps),
            writes=step.writes,
            key=kind.keys.get(step.index),
            evidence=(step.index, Verb.DO) in kind.evidence,
            confirm_evidence=(step.index, Verb.CONFIRM) in kind.evidence,
        )
        for step in transaction.all_steps
    ]
    return KindRecord(
        name=transaction.name,
        when=kind.when.text,
        skipped=list(kind.when.skipped),
        bystander=kind.bystander,
        steps=steps,
    )


def without_setup(workload: Workload) -> Workload:
    """All that the load generator needs: a schema dump can be large."""
    return replace(workload, stores={}, document={}, overrides={})


def save_scenario(folder: Path, scenario: Scenario) -> None:
    """The scenario as it was asked for. Each trial's folder has its own, with every key resolved."""
    workloads = [plan.setting.workload for plan in scenario.plans]
    document = store_all_rows(scenario, folder)
    is_one_file = len({workload.path for workload in workloads}) == 1
    if is_one_file:
        document["workload"] = "workload.toml"
    if not workloads[0].kinds:  # its stores are all that it has, and the saved workload has them
        document = {key: value for key, value in document.items() if key.partition(".")[0] != "store"}
    _write(folder / "scenario.toml", document)
    is_changed = workloads[0].overrides or not have_one_workload(scenario.plans)
    if is_one_file and is_changed and workloads[0].kinds:
        _write(folder / "workload.toml", store_written(workloads, folder))  # the scenario makes its changes
    else:
        _write(folder / "workload.toml", store_dumps(workloads[0], folder, folder))


def save_replay(folder: Path, plan: Plan, faults: Sequence[tuple[Fault, FaultRecord]]) -> None:
    """With each fault aimed at what it really struck."""
    aimed = tuple(
        replace(fault, target=record.target if record.fired else fault.target or "coordinator")
        for fault, record in faults
    )
    rows = store_rows(plan.setting.workload, folder.parent.parent, folder)
    plan = replace(plan, setting=replace(plan.setting, faults=aimed))
    _write(folder / "scenario.toml", plans_document([plan], workload="workload.toml", replay=rows))


def save_workload(folder: Path, workload: Workload) -> None:
    """`folder` is a trial's."""
    _write(folder / "workload.toml", store_dumps(workload, folder.parent.parent, folder))


def save_start(folder: Path, setting: Setting, prefix: str, totals: dict[str, Decimal]) -> None:
    """`folder` is a trial's."""
    save_workload(folder, setting.workload)
    rows = store_rows(setting.workload, folder.parent.parent, folder)
    save(folder / START, Start(seed=setting.seed, prefix=prefix, totals=totals, replay=rows))


def save_comparison(folder: Path, plans: Sequence[Plan]) -> None:
    """A scenario that runs these plans again. They differ only by design."""
    workloads = [plan.setting.workload for plan in plans]
    if have_one_workload(plans):
        _write(folder / "workload.toml", store_dumps(workloads[0], folder, folder))
    else:
        _write(folder / "workload.toml", store_written(workloads, folder))
    rows = store_shared_rows(workloads, folder)
    _write(folder / "scenario.toml", plans_document(plans, workload="workload.toml", replay=rows))


def _write(path: Path, document: Mapping[str, Any]) -> None:
    path.write_text(tomli_w.dumps(_without_commands(document), multiline_strings=True), encoding="utf-8")


def _without_commands(document: Mapping[str, Any]) -> dict[str, Any]:
    """A fault command may hold a password."""
    kept = {key: value for key, value in document.items() if key.partition(".")[0] != "commands"}
    return kept | ({"case": [_without_commands(case) for case in kept["case"]]} if "case" in kept else {})
