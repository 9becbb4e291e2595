"""What a failover lost, and what waiting for the standby costs."""

from harness.analysis.judging.study import Group, Study
from harness.report import cells
from harness.report.answer import facts, losses
from harness.report.cells import Row
from harness.report.document import Block, Cell, Paragraph, Section, table

_MODES = {"sync": "synchronous", "async": "asynchronous"}
_WHY = (
    "A standby is a copy of a database that takes over when the primary is lost. With synchronous "
    "replication a commit is answered only once the standby has it, which adds a round trip. With "
    "asynchronous replication it is answered at once, and a failover loses whatever the standby had not "
    "received. No protocol can prevent that."
)
_CAPTION = (
    "Totals over repeats. A lost write is a step that its store acknowledged and no longer has; rows that "
    "the log lost are not counted. The next three columns count operations. Repaired: it ended consistent. "
    "Noticed: the protocol recorded it for a person. Silent: it is broken, and nobody was told."
)


def section(study: Study) -> Section:
    found = [(s, group, row) for s, group in study.groups if (row := _row(group))]
    rows = [
        cells.identity(study, s, group) | row | cells.metrics(group, "reply_p50") for s, group, row in found
    ]
    answer = [
        facts.about(name, *(f"{cells.capital(clause)}." for clause in losses.cause(own)), losses.fate(own))
        for name, own in facts.by_protocol(study.entries).items()
        if losses.total(own)
    ]
    replicated = any("Standby" in row for _, _, row in found)
    blocks: list[Block] = [
        *[Paragraph(_WHY)] * replicated,
        *table("lost-writes", "Lost writes", rows, _CAPTION),
    ]
    return Section("failover", "Lost writes", "What did the servers lose, and who noticed?", blocks, answer)


def _row(group: Group) -> Row:
    row: Row = {}
    keys = group.ran[0].trial.scenario if group.ran else {}
    for key in (key for key in keys if key.startswith("server.") and key.endswith(".replica.mode")):
        server, lag = key.split(".")[1], keys.get(key.replace(".mode", ".lag"))
        said = f"{server}: {_MODES[keys[key]]}" + f", {lag} behind" * bool(str(lag).strip("0.ms"))
        row["Standby"] = f"{row['Standby']}; {said}" if row else said
    if found := losses.total(group.ran):
        row["Lost writes"] = cells.count(sum(entry.summary.lost_writes for entry in group.ran))
        row["Repaired"], row["Noticed"] = cells.count(found.repaired), cells.count(found.noticed)
        row["Silent"] = Cell(
            f"{found.silent:,}", tone="bad" if found.silent else "", numbers={"": found.silent}
        )
    return row
