"""A process that is asked to stop, while work keeps coming, ends without a word."""

import pytest

from tests.support.running import PATIENT

FAULT = '[[fault]]\nkind = "stop"\ntarget = "{}"\nat = {}\nfor = "100ms"\n'


@pytest.mark.parametrize(
    ("protocols", "targets"),
    [
        (["2pc", "saga-direct"], ["coordinator"] * 4),
        (["saga", "choreography"], ["coordinator", "service:bank", "service:wallets", "relay:2"]),
    ],
)
async def test_a_stopped_process_leaves_an_empty_log(run, protocols, targets):
    faults = "".join(FAULT.format(target, 0.2 + 0.25 * n) for n, target in enumerate(targets))
    relays = 2 if "relay:2" in targets else 1
    sets = ["load.rate=40", "load.duration=1200ms", "load.retries=2", "step.credit.delay=50ms", *PATIENT]
    done = await run(f"protocols = {protocols}\nsaga.relays = {relays}\n{faults}", sets=sets)

    assert done.verdicts == dict.fromkeys(protocols, "consistent"), done.output
    assert all(fault["fired"] for trial in done.trials for fault in trial["faults"])
    logs = list(done.folder.glob("trials/*/logs/*"))
    assert logs
    assert {log.name: log.read_text() for log in logs if log.read_text()} == {}
