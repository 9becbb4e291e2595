"""What happened at each API store, by its own record."""

from harness.analysis.judging.study import Group, Study
from harness.analysis.wording import brief, percent
from harness.report import cells
from harness.report.answer import calls, facts
from harness.report.cells import Row, mean
from harness.report.document import Block, Cell, Paragraph, Points, Section, table
from harness.runfolder.records import ApiRecord

_COUNTS = {
    "Calls": "calls",
    "Answers lost": "lost_replies",
    "Asked again": "repeats",
    "Took effect": "applied",
    "With no answer": "applied_unknown",
    "Without the rest": "applied_partial",
    "Twice": "applied_twice",
}
_HARM = ("applied_partial", "applied_twice")
_CAPTION = (
    "Totals over repeats. The first three count calls, and the next four count customers, by the provider's "
    "own record. For a card provider they are those who were charged; who were charged and got no answer; "
    "who were charged with no order; and who were charged twice."
)
_NO_KEYS = (
    "After a lost answer nobody knows whether the call took effect. An idempotency key lets a provider "
    "recognise a call that it has had before. Without keys one must risk a second effect, or leave the "
    "outcome to a person. These protocols ask again."
)


def section(study: Study) -> Section:
    timed = facts.by_protocol(entry for _, group in study.groups for entry in group.ran)
    calling = {
        name: own for name, own in (timed or facts.by_protocol(study.entries)).items() if calls.figures(own)
    }
    answer = [
        facts.about(name, calls.unanswered(own), *map(_sentence, calls.damage(own)), calls.locks_held(own))
        for name, own in calling.items()
    ]
    rows = [
        cells.identity(study, setting, group) | _row(group, store)
        for setting, group in study.groups
        for store in dict.fromkeys(store for entry in group.ran for store in entry.summary.apis)
    ]
    apis = [(store, api) for own in calling.values() for e in own for store, api in e.trial.apis.items()]
    set_up = [Cell(text, store) for store, text in dict.fromkeys((s, _behaviour(api)) for s, api in apis)]
    blocks: list[Block] = [
        *[Paragraph(_NO_KEYS)] * any(not api.idempotent for _, api in apis),
        *table("providers", "Calls, and what took effect", rows, _CAPTION),
        *[Points("How each provider was set to behave", set_up[:12])] * bool(set_up),
    ]
    title = "What happened at the outside provider?"
    return Section("providers", "Provider", title, blocks, [point for point in answer if point.text])


def _sentence(clause: str) -> str:
    return f"{clause}."


def _row(group: Group, store: str) -> Row:
    apis = [entry.summary.apis[store] for entry in group.ran if store in entry.summary.apis]
    row: Row = {"Store": store}
    for label, name in _COUNTS.items():
        count = calls.total(apis, name)
        row[label] = (
            Cell("not read", tone="unsure")
            if count is None
            else Cell(f"{count:,}", tone="bad" if count and name in _HARM else "", numbers={"": count})
        )
    return row | {"Median lock time": cells.time(mean(timing.p50 for timing in group.timings("locked")))}


def _behaviour(api: ApiRecord) -> str:
    usual, slow = brief(api.latency_p50_s * 1000), brief(api.latency_p99_s * 1000)
    takes = usual if usual == slow else f"{usual} as a rule, and over {slow} once in a hundred"
    keys = "applies each idempotency key once" if api.idempotent else "ignores idempotency keys"
    return f"A call takes {takes}. It loses {percent(api.lost_replies)} of its answers, and {keys}."
