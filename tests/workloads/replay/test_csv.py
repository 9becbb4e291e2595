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
    def load(text, names=("customer", "total"), day_first=None, time=("placed_at",), group_by=None):
        (tmp_path / "orders.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_recording(tmp_path / "orders.csv", time, names, day_first, group_by)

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
    "dollars": log(totals=[" $45.70 ", "$8.00", '"$1,234.50"', "$.10"]),
    "euros": log(separator=";", totals=["45,70 €", "8,00\u00a0€", "1\u202f234,50 €", "0,10€"]),
    "francs": log(totals=["CHF 45.70", "CHF 8.00", "CHF 1'234.50", "0.10"]),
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
        (HEADER + "2026-03-02,a,1\n2026-03-03,b,2\n", ["line 2", "not a whole date and time"]),
        (HEADER + "10:00:00,a,$1\n10:00:01,b,€2\n", ["line 3", "total", "another currency"]),
        (HEADER + "10:00:00,a,1.234 €\n", ["line 2", "total", "decimal point, or one between"]),
        ("on," + HEADER + "14 May 2026,09:00:00,a,1\n15 May 2026,23:00:00,b,2\n", ['["on", "placed_at"]']),
        ("day," + HEADER + "Mon,09:00:00,a,1\nTue,09:00:01,b,2\n", ['"day" has 2 different']),
        ("column_name," * 10_000 + HEADER, ["line 1", "10,003 columns; the limit is 10,000"]),
        ("x" * 1_000_000 + HEADER, ["line 1", "1,000,000 characters"]),
        (HEADER + "2026-03-02 10:00:00Z,a,1\n2026-03-02 11:00:00,b,2\n", ["line 3", "time zone"]),
        (HEADER + '2026-03-02 10:00:00,"a,1\n', ["line 2", "never closed"]),
        (HEADER, ["no rows"]),
        ("when,customer,total\n", ["placed_at", "when, customer, total"]),
        ("placed_at,costumer,total\n1772452800,a,1\n", ["line 1", "customer", "costumer"]),
        (log().encode("utf-16"), ["UTF-8"]),
        (log().replace("00417", "Zoë").encode("cp1252"), ["line 2", "UTF-8"]),
    ],
    ids=lambda value: "" if isinstance(value, str | bytes) else " ".join(value),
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
    first = load_recording(folder / "a.csv", ("placed_at",), ["note"])
    earliest = min(ms for ms, _ in written)
    expected = sorted((ms - earliest, f"x{note}x") for ms, note in written)
    assert list(zip(first.offsets_ms, first.columns["note"], strict=True)) == expected
    write_recording(first, folder / "b.csv")
    assert load_recording(folder / "b.csv", ("placed_at",), ["note"]) == first


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        ("-$1.50|$-2|($1,200.00)|$ (3.00)|$4.00-|$ -|\u2212$5", "-1.50|-2|-1200.00|-3.00|-4.00|0|-5"),
        ("$1,112|$12||N/A", "1112|12||N/A"),
        ("₹1,12,345.00|₹5", "112345.00|5"),
        ("(1.50)|2.00", "-1.50|2.00"),
        ("555 123 456|(555)", None),
        ("SKU 12|SKU 13", None),
        ("CAD100|CAD101", None),
        ("$5|a gift|another", None),
    ],
)
def test_money_is_its_number_and_text_stays_text(load, cells, values):
    lines = (f'10:00:0{n},a,"{cell}"\n' for n, cell in enumerate(cells.split("|")))
    assert "|".join(load(HEADER + "".join(lines)).columns["total"]) == (values or cells)


@pytest.mark.parametrize("time", [("day", "placed_at"), ("placed_at", "day")])
@pytest.mark.parametrize("day", ["2026-05-{}", "{}/05/2026", "2026-05-{} 00:00:00", "May {}, 2026", "461{}"])
def test_a_date_and_a_time_in_two_columns_are_one_time(load, time, day):
    text = f'day,{HEADER}"{day.format(14)}",11:38:36 PM,a,1\n"{day.format(16)}",11:38:38 PM,b,2\n'
    assert list(load(text, time=time).offsets_ms) == [0, 2 * 86_400_000 + 2000]


def test_the_rows_that_a_run_saved_are_taken_as_they_were_sent(tmp_path):
    (path := tmp_path / "dumps" / ("0f" * 10) / "orders.csv").parent.mkdir(parents=True)
    path.write_text("at,due,fee\n10:00:00,2026-05-14,$5\n10:00:01,2026-05-15,$6\n")
    assert list(load_recording(path, ("at",), ["due", "fee"]).columns["fee"]) == ["$5", "$6"]


def test_times_to_the_minute_are_spread_over_their_minute(load, tmp_path):
    minutes = [30] * 20 + [31, 34]
    recording = load(HEADER + "".join(f"2026-05-14 18:{m},{n},1\n" for n, m in enumerate(minutes)))
    assert [30 + ms // 60_000 for ms in recording.offsets_ms] == minutes
    assert recording.spread and len({ms // 10_000 for ms in recording.offsets_ms[:20]}) >= 5
    write_recording(recording, tmp_path / "again.csv")
    assert load((tmp_path / "again.csv").read_text()) == recording
    assert not load(log()).spread


def test_rows_that_share_a_column_are_one_operation(load, tmp_path):
    text = f"no,{HEADER}B,10:00:02,,\nA,10:00:01,ann,1\nB,10:00:03,bob,2\nA,,other,3\nC,10:00:04,,\n"
    recording = load(text, group_by="no")
    assert list(recording.offsets_ms) == [0, 1000, 3000]
    assert [recording.value("customer", n) for n in range(3)] == ["ann", "bob", None]
    assert [recording.lines[row] for row in recording.head(2).rows(1)] == [2, 4]
    write_recording(recording, tmp_path / "again.csv")
    assert load((tmp_path / "again.csv").read_text(), group_by="no") == recording
    for bad, words in (
        (",10:00:05,a,1", 'line 7, column "no": "" is empty'),
        ("D,,a,1", "line 7.*not a date"),
    ):
        with pytest.raises(InputError, match=words):
            load(text + bad, group_by="no")
