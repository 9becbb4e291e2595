"""The live figures while a store is silent, and after a fault."""

from coordinators.marks import Mark
from coordinators.points import Points, Subject
from harness.web.doubt import Doubt
from harness.web.gauges import Sample, stage


def test_what_was_recorded_since_a_stores_last_answer_is_added_to_it(tmp_path):
    path = tmp_path / "coordinator.tsv"
    doubt = Doubt([path, tmp_path / "not-yet.tsv"])
    with path.open("ab", buffering=0) as file:
        for at_s, store, attempt, mark in [
            (1, "west", "ended unrecorded", Mark.PREPARED),
            (3, "west", "listed and ended", Mark.COMMITTED),
            (3, "west", "frozen", Mark.PREPARED),
            (3, "east", "frozen", Mark.PREPARED),
            (4, "east", "frozen", Mark.COMMITTED),
            (4, "west", "frozen", Mark.COMMIT_SENT),
        ]:
            Points(file.write).note("point", Subject(store=store, attempt=attempt), mark, t_ns=at_s * 10**9)
        file.write(b"5000000000\tpoint\tprepared\t\twest")
        doubt.read()
        assert doubt.prepared("west", {"listed", "listed and ended"}, 2) == {"listed", "frozen"}
        assert doubt.prepared("east", set(), 2) == set()
        file.write(b"\t-1\t\tlate\t0\t\n")
    doubt.read()
    assert doubt.prepared("west", set(), 2) == {"frozen", "late"}
    assert doubt.prepared("west", set(), 6) == set()


def test_the_burst_after_a_fault_is_a_stage_of_its_own_until_a_calm_second():
    samples = []
    for moment in ".b..FF.bb.w......b":  # a Fault, a blocked bystander, a long wait, or calm
        figures = dict.fromkeys(Sample._fields, 0) | {
            "oldest_s": 2 * (moment == "w"),
            "blocked_bystanders": int(moment == "b"),
            "stage": stage(samples, moment == "F"),
        }
        samples.append(Sample(**figures))
    assert "".join(sample.stage[:1] or "." for sample in samples) == "....ffaaaaaaaaa..."
