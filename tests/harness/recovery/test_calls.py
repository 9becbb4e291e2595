"""kill -9 of the harness while a card is being charged, and what `indoubt recover` makes of it."""

import signal

import pytest

from tests.support.outside import Outside, stuck_at
from tests.support.running import url

REPLAY = """
params.postage = { column = "postage" }
store.cards.api = { latency = "20ms", lost_replies = 0 }
"""
ROWS = "at,postage\n" + "".join(f"10:00:0{n},{n}.25\n" for n in range(5))


async def killed(outside, tmp_path, point, protocol):
    (tmp_path / "log.csv").write_text(ROWS)
    replay = 'rate = 20, replay = { file = "log.csv", time = "at", cycle = true }'
    scenario = stuck_at(point, protocol, "card-checkout", REPLAY).replace("rate = 60", replay)
    async with outside.started(tmp_path, scenario) as run:
        await run.until_held()
        await run.end(signal.SIGKILL)
    (tmp_path / "log.csv").unlink()
    return run.folder


@pytest.mark.parametrize(
    ("protocol", "point", "words"),
    [
        ("2pc", "after-call", "ask the provider again"),
        ("2pc", "after-log-intent", "ask the provider again"),
        ("saga-direct", "after-intent-commit", "go on if cards may have been called"),
    ],
)
async def test_a_call_that_may_have_been_sent_is_made_again(new, tmp_path, protocol, point, words):
    outside = Outside(new.servers)
    outside.env = new.env | {"INDOUBT_SERVER_CARDS_API_DB_URL": url(new.servers["log"])}
    folder = await killed(outside, tmp_path, point, protocol)
    applied = await outside.indoubt("recover", folder, "--apply", "--drop")
    assert words in applied.output, applied.output
    assert (applied.status, applied.output.count(" holds")) == (0, 3), applied.output
    assert await outside.left(folder) == (set(), set())


async def test_no_outcome_is_guessed_once_the_providers_record_is_gone(new, tmp_path):
    folder = await killed(new, tmp_path, "before-call", "2pc")
    applied = await new.indoubt("recover", folder, "--apply")
    assert applied.status == 3 and "the provider's record is gone" in applied.output, applied.output
    assert (await new.left(folder))[1]
    dropped = await new.indoubt("recover", folder, "--drop")
    assert await new.left(folder) == (set(), set()), dropped.output
