"""Random saved runs: designs, cases, sweeps, searches, violations, missing trials and joins."""

import random
from dataclasses import dataclass

from harness.runfolder.records import SearchPlace, SearchRange
from tests.harness.report import synthetic

DESIGNS = {"card first": "2pc", "card last": "2pc", "saga": "saga"}
SLO = {"reply_p50": 0.1}
FAST, NEAR, SLOW = 10, 100, 900
SEARCH = SearchRange(key="coordinators", easy=1, hard=3, is_whole=True)


@dataclass(frozen=True)
class Place:
    settings: dict
    outage: bool = False
    search: SearchPlace | None = None


def _places(chance):
    for case in chance.sample(["near", "outage", "sweep", "search"], chance.randint(1, 2)):
        if case == "sweep":
            yield from (Place({"case": case, "network.rtt": rtt}) for rtt in ("1ms", "9ms"))
        elif case == "search":
            for value in (1, 2):
                yield Place({"case": case, SEARCH.key: value}, search=SearchPlace(range=SEARCH, value=value))
        else:
            yield Place({"case": case}, outage=case == "outage")


def _trials(chance, designs, places, ops, slo):
    """Returns what each trial is to be, as arguments of `synthetic.trial`."""
    found = []
    for place in places:
        if place.search and not slo:
            continue
        repeats = 3 if place.search else chance.choice([1, 3, 3])
        for design in designs:
            own = {"protocol": DESIGNS.get(design, design), "design": design, "slo": slo, "ops": ops}
            own |= {"settings": place.settings, "outage": place.outage, "search": place.search}
            own |= {"adaptive": bool(place.search), "ms": chance.choice([FAST, FAST, NEAR, SLOW, SLOW])}
            if chance.random() < 0.05:
                own["not_applicable"] = "it has no such store"
            for repeat in range(repeats):
                broken = "not_applicable" not in own and chance.random() < (
                    0.03 if design in DESIGNS else 0.5
                )
                found.append(own | {"repeat": repeat, "broken": broken})
    return found


def random_study(seed, folder):
    """Returns the run folders, and the designs in which a violation was planted."""
    chance = random.Random(seed)
    designs = chance.sample(list(DESIGNS), chance.choice([1, 2, 2, 3]))
    if chance.random() < 0.2:
        designs.append("dual-write")
    places, slo = list(_places(chance)), chance.choice([SLO, SLO, SLO, SLO, {}])
    runs = [_trials(chance, designs, places, 20, slo)]
    match chance.choice(["alone", "alone", "by design", "more repeats", "another load"]):
        case "by design":
            runs = [[each for each in runs[0] if each["design"] == design] for design in designs]
        case "more repeats":
            runs.append(_trials(chance, designs, places[:1], 20, slo))
        case "another load":
            runs.append(_trials(chance, designs, places[:1], 30, slo))
    folders, violated = [], set()
    for index, planned in enumerate(runs):
        finished = planned[: chance.randrange(len(planned) + 1)] if chance.random() < 0.1 else planned
        violated |= {each["design"] for each in finished if each["broken"]}
        trials = [synthetic.trial(number, **each) for number, each in enumerate(finished, 1)]
        facts = {"planned_trials": len(planned), "started": f"2026-01-0{index + 1}T00:00:00Z"}
        folders.append(synthetic.save(folder / str(index), trials, **facts))
        for saved in folders[-1].glob("trials/*"):
            (saved / "workload.toml").write_text('[[step]]\nname = "debit"\n')
    return folders, violated
