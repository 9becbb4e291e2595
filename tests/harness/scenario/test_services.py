import pytest

from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from tests.support.running import indoubt
from workloads.errors import InputError

HEAD = 'workload = "transfer"\n'
MINE = '[system.mine]\nstart = "true"\n'


@pytest.fixture
def load(tmp_path):
    def of(text, **options):
        (tmp_path / "s.toml").write_text(HEAD + text)
        return load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG, **options)

    return of


def test_a_system_stands_beside_the_default_protocols_and_runs_in_the_scenarios_folder(load, tmp_path):
    scenario = load("[System.Mine]\nStart = 'java -jar \"my app.jar\"'", sets=["system.mine.quiet=2s"])
    assert [plan.protocol for plan in scenario.plans] == ["mine", "2pc", "saga"]
    service = scenario.plans[0].setting.services["mine"]
    assert service.programs["coordinator"].words == ("java", "-jar", "my app.jar")
    assert (service.folder, service.quiet_s) == (tmp_path.resolve(), 2)
    assert scenario.document["system"]["mine"]["folder"] == str(tmp_path.resolve())


def test_a_fault_can_name_a_further_process_and_a_later_commit(load):
    fault = '[[fault]]\nkind = "kill"\ntarget = "process:engine"\npoint = "after-commit:east:2"\n'
    scenario = load(MINE + 'process.engine.start = "true"\n' + fault, protocols=["mine"])
    assert scenario.plans[0].setting.faults[0].target == "process:engine"
    assert scenario.plans[0].setting.faults[0].point == "after-commit:east:2"


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('[system]\nstart = "x"', "system.start: needs a system's name"),
        ('[system.saga]\nstart = "x"', "system.saga: a built-in protocol has this name"),
        ('[system."a/b"]\nstart = "x"', "system.a/b: a name has at most 40"),
        ("[system.mine]", "system.mine.start: is missing"),
        ("[system.mine]\nstart = []", "system.mine.start: must be a command"),
        (MINE + 'protocols = ["mine"]', "system.mine.protocols: belongs to the whole file"),
        (MINE + "quiet = 0", "system.mine.quiet: must be more than zero"),
        (MINE + '[[fault]]\nkind = "kill"\ntarget = "mysql"\npoint = "after-commit:est"', "did you mean"),
    ],
)
def test_mistakes_name_their_key(load, text, error):
    with pytest.raises(InputError, match=error):
        load(text)


@pytest.mark.parametrize(
    ("text", "error"),
    [
        (
            'start = ["no-such-program"]',
            'system.mine.start: no program named "no-such-program" was found on PATH',
        ),
        ('start = ["node app.js"]', "there is no shell"),
        ('start = ["true", "${NO_SUCH_KEY}"]', "system.mine.start: the variable NO_SUCH_KEY is not set"),
        ('start = ["./s.toml"]', '"./s.toml" is not executable'),
        ('start = ["true"]\nquiet = "1m"', "system.mine.quiet: must be less than settle.timeout"),
    ],
)
def test_what_cannot_start_is_refused_before_the_run(tmp_path, text, error):
    (tmp_path / "s.toml").write_text(f"{HEAD}[system.mine]\n{text}")
    done = indoubt("run", tmp_path / "s.toml", cwd=tmp_path)
    assert (done.status, error in done.output) == (2, True), done.output
