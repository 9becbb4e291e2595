import json

import pytest
import tomli_w

from harness.runner import records
from harness.scenario.file import load_scenario
from harness.scenario.secrets import expanded, scrubbed, secrets_of
from harness.systems.table import CATALOG
from workloads.errors import InputError

SECRET = "hunter/22"
WAYS = [
    ["-p" + SECRET],
    ["--api-key", SECRET],
    ["--api-key=" + SECRET],
    ["API_KEY=" + SECRET],
    ["-H", "Authorization: Bearer " + SECRET],
    [f"postgresql://user:{SECRET}@host/db"],
    [f"root:{SECRET}@tcp(host:3306)/db"],
    [json.dumps({"pin": SECRET})],
    [f"PGPASSWORD=a&b; {SECRET}"],
    ["sh", "-c", f"app --id {SECRET} --port ${{INDOUBT_PORT}}"],
    [SECRET],
]


def write(folder, start):
    document = {"workload": "transfer", "protocols": ["mine"], "system": {"mine": {"start": start}}}
    (folder / "s.toml").write_text(tomli_w.dumps(document))


def load(path, *sets):
    return load_scenario(str(path), catalog=CATALOG, sets=sets)


def save(folder, *sets):
    """The run's saved scenario, and a trial's."""
    scenario, run = load(folder / "s.toml", *sets), folder / "run"
    (trial := run / "trials/001-mine").mkdir(parents=True)
    records.save_scenario(run, scenario)
    records.save_start(trial, scenario.plans[0].setting, "t1-", {})
    records.save_replay(trial, scenario.plans[0], [])
    return run / "scenario.toml", trial / "scenario.toml"


def command(path):
    return list(load(path).plans[0].setting.services["mine"].programs["coordinator"].words)


@pytest.mark.parametrize("words", WAYS, ids=" ".join)
def test_a_secret_is_in_no_record_no_saved_scenario_and_no_log_however_it_is_passed(tmp_path, words):
    write(tmp_path, ["env", *words])
    record = records.describe(load(tmp_path / "s.toml").plans[0], 1)
    assert record.scenario["system.mine.start"].startswith("env #")
    assert SECRET not in record.model_dump_json()
    for path in save(tmp_path):
        assert SECRET not in path.read_text()
        assert command(path) == ["env", *words]
    printed = f"{words} and {SECRET} and hunter%2F22"
    assert "hunter" not in scrubbed(printed, secrets_of(words, tmp_path))


def test_what_is_plainly_no_secret_is_saved_and_logged(tmp_path, monkeypatch):
    monkeypatch.setenv("MY_KEY", "4711")
    (tmp_path / "Payments.java").touch()
    words = ["printenv", "Payments", "Payments.java", "--no-colour", "serve", "--key=${MY_KEY}"]
    write(tmp_path, words)
    saved = save(tmp_path)
    (tmp_path / "s.toml").unlink()
    assert [command(path) for path in saved] == [words, words]
    printed = expanded(" ".join(words), {"MY_KEY": "4711"})
    assert scrubbed(printed, secrets_of(words, tmp_path)) == printed.replace("4711", "[hidden]")


@pytest.mark.parametrize(
    ("value", "printed"),
    [(SECRET, SECRET), ("redis://:p%40ssword@host", "p@ssword"), ("BEGIN\nc2VjcmV0cw==\nEND", "c2VjcmV0cw")],
)
def test_an_inherited_variable_is_a_secret_whatever_its_name(tmp_path, monkeypatch, value, printed):
    monkeypatch.setenv("STRIPE", value)
    assert scrubbed(f"with {printed}.", secrets_of([], tmp_path)) == "with [hidden]."


def test_a_replay_never_takes_another_value_than_the_run_had(tmp_path):
    write(tmp_path, "true --mode as-in-the-file")
    run, _ = save(tmp_path, "system.mine.start=true --mode as-it-was-set")
    with pytest.raises(InputError, match=r"system\.mine\.start: a value .* does not have it; put it back"):
        load(run)
    write(tmp_path, "true --mode as-it-was-set")
    assert command(run) == ["true", "--mode", "as-it-was-set"]


def test_two_commands_of_one_program_are_told_apart(tmp_path):
    write(tmp_path, "true")
    plans = [load(tmp_path / "s.toml", f"system.mine.start=true {word}").plans[0] for word in "ab"]
    assert len({records.describe(plan, 1).scenario["system.mine.start"] for plan in plans}) == 2


def test_a_servers_command_is_not_swept_into_the_labels(tmp_path):
    sweep = {"commands.mysql.kill": [["mysqladmin", "-p" + SECRET], ["true"]]}
    (tmp_path / "s.toml").write_text(tomli_w.dumps({"workload": "transfer", "sweep": sweep}))
    with pytest.raises(InputError, match=r"commands\.mysql\.kill.*cannot be swept") as refusal:
        load(tmp_path / "s.toml")
    assert SECRET not in str(refusal.value)
