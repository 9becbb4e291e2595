"""An order log gives the same rows however it was saved, or an error that names the line."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from workloads.errors import InputError
from workloads.replay import table
from workloads.replay.loader import load_recording, write_recording

START = datetime(2026, 3, 2, 11, 59, 58, tzinfo=UTC)
OFFSETS_MS = [0, 154, 2480, 61_000]
CUSTOMERS = ["00417", "02237", "00003", "10000"]
TOTALS = ["45.70", "8.00", "1234.50", "0.10"]


def iso(at):
    return at.replace(tzinfo=None).isoformat(timespec="milliseconds")


def log(spell=iso, separator=",", header=("placed_at", "customer", "total"), totals=TOTALS):
    times = [spell(START + timedelta(milliseconds=ms)) for ms in OFFSETS_MS]
    rows = [header, *zip(times, CUSTOMERS, totals, strict=True)]
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.fixture
def load(tmp_path):
    def load(text, names=("customer", "total"), day_first=None):
        (tmp_path / "orders.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recording(tmp_path / "orders.csv", "placed_at", names, day_first)

    return load


def rows(recording):
    return list(recording.offsets_ms), list(recording.columns["customer"]), list(recording.columns["total"])


def millis(pattern):
    return lambda at: at.strftime(pattern.replace("%f", f"{at.microsecond // 1000:03d}"))


def reversed_rows(text):
    header, *lines = text.splitlines(keepends=True)
    return header + "".join(reversed(lines))


SAVED = {
    "clean": log(),
    "semicolons and decimal commas": log(separator=";", totals=["45,70", "8,00", "1.234,50", "0,10"]),
    "thousands": log(totals=["45.70", "8.00", '"1,234.50"', "0.10"]),
    "tabs": log(separator="\t"),
    "psql's table": log(separator=" | ").replace("total\n", "total\n---+---+---\n") + "(4 rows)\n",
    "Windows": "\ufeff" + log().replace("\n", "\r\n"),
    "another header": log(header=("Placed At", " CUSTOMER", '"Total"')),
    "a title, and empty rows": "Orders, March\n\n" + log().replace("\n", "\n,,\n\n"),
    "Excel's separator line": "sep=;\n" + log(separator=";"),
    "unsorted": reversed_rows(log()),
    "a further column": log()
    .replace("\n", ',"a note,\nin two lines"\n')
    .replace('"a note,\nin two lines"', "n", 1),
    "PostgreSQL": log(millis("%Y-%m-%d %H:%M:%S.%f+00")),
    "mixed zones": log(lambda at: at.astimezone(timezone(timedelta(hours=at.second % 3))).isoformat()),
    "American": log(millis("%m/%d/%Y %I:%M:%S.%f %p")),
    "German": log(millis("%d.%m.%Y %H:%M:%S,%f"), ";"),
    "month names": log(millis("%d-%b-%Y %H:%M:%S.%f")),
    "Oracle": log(millis("%d-%b-%y %I.%M.%S.%f %p")),
    "Unix seconds": log(lambda at: f"{at.timestamp():.3f}"),
    "Unix milliseconds": log(lambda at: str(round(at.timestamp() * 1000))),
    "a spreadsheet's days": log(lambda at: f"{at.timestamp() / 86_400 + 25_569:.10f}"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_usual_export_gives_the_clean_files_rows(load, way):
    recording = load(SAVED[way])
    assert rows(recording) == (OFFSETS_MS, CUSTOMERS, TOTALS)
    assert recording.digest == load(log()).digest


HEADER = "placed_at,customer,total\n"
TWO_DAYS = HEADER + "03/04/2026 10:00:00,a,1\n04/04/2026 10:00:00,b,2\n"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TWO_DAYS, ["line 3", "04/04/2026", "day_first"]),
        (HEADER + "13/04/2026 10:00:00,a,1\n04/14/2026 10:00:00,b,2\n", ["line 3", "month first"]),
        (HEADER + '2026-03-02 10:00:00,a,"1,234"\n', ["line 2", "total", "decimal comma"]),
        (HEADER + "2026-03-02 10:00:00,a,1,50\n", ["line 2", "has 4 cells", "quotes"]),
        (HEADER + "2026-03-02 10:00:00,a,1\nsoon,b,2\n", ["line 3", "soon", "not a date"]),
        (HEADER + "2026-03-02 10:00:00,a,1\n,b,2\n", ["line 3", "placed_at"]),
        (HEADER + "3/2/2026 10:00,a,1\n3/2/2026 10:01,b,2\n", ["line 2", "seconds"]),
        (HEADER + "2026-03-02 10:00:00Z,a,1\n2026-03-02 11:00:00,b,2\n", ["line 3", "time zone"]),
        (HEADER + '2026-03-02 10:00:00,"a,1\n', ["line 2", "never closed"]),
        (HEADER, ["no rows"]),
        ("when,customer,total\n", ["placed_at", "when, customer, total"]),
        ("placed_at,costumer,total\n1772452800,a,1\n", ["line 1", "customer", "costumer"]),
        (log().encode("utf-16"), ["UTF-8"]),
        (log().replace("00417", "Zoë").encode("cp1252"), ["line 2", "UTF-8"]),
    ],
)
def test_what_could_mean_two_things_is_refused_with_its_line_and_cause(load, text, words):
    with pytest.raises(InputError) as raised:
        load(text)
    for word in ["orders.csv", *words]:
        assert word in str(raised.value)


@pytest.mark.parametrize(("day_first", "days"), [(True, 1), (False, 31)])
def test_the_scenario_can_say_which_comes_first(load, day_first, days):
    assert list(load(TWO_DAYS, day_first=day_first).offsets_ms) == [0, days * 86_400_000]


def test_a_file_past_the_limit_is_refused(load, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    with pytest.raises(InputError, match="line 5: is past the limit of 3 rows"):
        load(log())


@seed(1)
@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.integers(0, 10**10), st.text("aé0 ,;\"'\n=", max_size=6)), min_size=1, max_size=8),
    st.sampled_from(",;\t|"),
)
def test_any_rows_survive_loading_and_saving(tmp_path_factory, written, separator):
    folder = tmp_path_factory.mktemp("log")
    lines = [f"placed_at{separator}note"]
    for ms, note in written:
        quoted = f"x{note}x".replace('"', '""')
        lines.append(f'{iso(START + timedelta(milliseconds=ms))}{separator}"{quoted}"')
    (folder / "a.csv").write_text("\n".join(lines), encoding="utf-8")
    first = load_recording(folder / "a.csv", "placed_at", ["note"])
    earliest = min(ms for ms, _ in written)
    expected = sorted((ms - earliest, f"x{note}x") for ms, note in written)
    assert list(zip(first.offsets_ms, first.columns["note"], strict=True)) == expected
    write_recording(first, folder / "b.csv")
    assert load_recording(folder / "b.csv", "placed_at", ["note"]) == first
