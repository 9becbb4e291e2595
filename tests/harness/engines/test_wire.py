"""The readers of both protocols, on conversations that are cut at every byte."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.engines.mysql import wire as mysql
from harness.engines.postgres import wire as postgres
from harness.engines.wire import Kind

seeded = settings(max_examples=60)
BLOBS = st.binary(max_size=40)
SQL = {
    "BEGIN": Kind.BEGIN,
    "/* ; */ update `t` SET a = ';COMMIT'": Kind.WRITE,
    "SELECT a FROM t": Kind.OTHER,
    "SELECT a FROM t FOR UPDATE": Kind.LOCK,
    "ROLLBACK TO SAVEPOINT s": Kind.ROLLBACK_TO,
    "commit": Kind.COMMIT,
    "ROLLBACK": Kind.ROLLBACK,
}
# Each is some statements, the place of the one that fails if any, how they are sent, and bytes to bind.
EXCHANGES = st.lists(
    st.tuples(
        st.lists(st.sampled_from(list(SQL)), min_size=1, max_size=3), st.integers(0, 5), st.booleans(), BLOBS
    ),
    max_size=5,
)


def pg(tag, *parts):
    body = b"".join(parts)
    return tag + (len(body) + 4).to_bytes(4) + body


def my(seq, *parts):
    body = b"".join(parts)
    return len(body).to_bytes(3, "little") + bytes([seq]) + body


PG_LOGIN = [(pg(b"", b"\0\3\0\0user\0u\0\0"), pg(b"R", bytes(4)) + pg(b"Z", b"I"))]
EOF_, ERROR = b"\xfe\0\0\2\0", b"\xff\x01\x04#HY000no"


def ok(status=2):
    return b"\0\1\0" + bytes([status]) + b"\0\0\0"


def greeting(low=b"\0\2", high=b"\0\0"):
    return my(0, b"\x0a9.6\0", bytes(13), low, b"\xff\2\0", high, bytes(11))


MY_LOGIN = [(b"", greeting()), (my(1, b"\0\2\0\0", bytes(28)), my(2, b"\1\3") + my(3, ok()))]


def postgres_talk(exchanges):
    talk = list(PG_LOGIN)
    for texts, failing, extended, blob in exchanges:
        if extended:
            messages = (pg(b"P", b"s\0", t.encode(), b"\0\0\0") + pg(b"B", b"\0s\0", blob) for t in texts)
            request = b"".join(each + pg(b"E", bytes(5)) for each in messages) + pg(b"S")
        else:
            request = pg(b"Q", ";".join(texts).encode(), b"\0")
        done = b"".join(pg(b"D", blob) + pg(b"C", b"UPDATE 1\0") for _ in texts[:failing])
        talk.append((request, done + pg(b"E", b"C23505\0\0") * (failing < len(texts)) + pg(b"Z", b"I")))
    return talk


def mysql_result(text, more, blob):
    status = 2 | 8 * more
    if not text.startswith("SELECT"):
        return my(1, ok(status))
    return b"".join(my(1, p) for p in (b"\1", b"\3def", EOF_, b"\0" + blob, b"\xfe\0\0" + bytes([status, 0])))


def mysql_talk(exchanges):
    talk = list(MY_LOGIN)
    for texts, failing, prepared, blob in exchanges:
        if not prepared:
            done = (mysql_result(t, n + 1 < len(texts), blob) for n, t in enumerate(texts[:failing]))
            talk.append(
                (
                    my(0, b"\3", ";".join(texts).encode()),
                    b"".join(done) + my(1, ERROR) * (failing < len(texts)),
                )
            )
        for n, text in enumerate(texts * prepared):
            described = my(1, b"\0\7\0\0\0\0\0\1\0\0\0\0") + my(2, b"\3def") + my(3, EOF_)
            talk.append((my(0, b"\x16", text.encode()), described))
            result = mysql_result(text, False, blob) if n < failing else my(1, ERROR)
            talk.append((my(0, b"\x17\7\0\0\0", blob) + my(0, b"\x19\7\0\0\0"), result))
    return talk


def play(reader, talk, size):
    """What each side is sent, and each statement that was answered."""
    to_server, to_client, answered = b"", b"", []
    for request, reply in talk:
        for at in range(0, len(request), size):
            to_server += b"".join(each.data for each in reader.requests(request[at : at + size]))
        for at in range(0, len(reply), size):
            for each in reader.replies(reply[at : at + size]):
                to_client += each.data
                answered += each.answered
    return to_server, to_client, answered


ENGINES = pytest.mark.parametrize(
    ("reader", "talk_of"), [(postgres.PostgresReader, postgres_talk), (mysql.MysqlReader, mysql_talk)]
)


@ENGINES
@seeded
@given(exchanges=EXCHANGES, size=st.sampled_from([1, 2, 3, 7, 10**6]))
def test_each_statement_gets_its_own_answer_however_the_bytes_are_cut(reader, talk_of, exchanges, size):
    talk, reading = talk_of(exchanges), reader()
    to_server, to_client, answered = play(reading, talk, size)
    assert (to_server, to_client) == tuple(map(b"".join, zip(*talk, strict=True)))
    assert [(each.meaning.kind, each.ok) for each in answered if each.meaning.sql] == [
        (SQL[text], n < failing) for texts, failing, *_ in exchanges for n, text in enumerate(texts)
    ]
    assert reading.logged_in
    assert not reading.garbled


@ENGINES
@seeded
@given(exchanges=EXCHANGES, noise=st.lists(st.tuples(BLOBS, BLOBS), max_size=6), size=st.integers(1, 50))
def test_messages_that_it_does_not_understand_pass_unchanged(reader, talk_of, exchanges, noise, size):
    def framed(blob):
        return my(len(blob) % 2, blob) if talk_of is mysql_talk else pg(blob[:1] or b"?", blob[1:])

    talk = talk_of(exchanges) + [tuple(map(framed, pair)) for pair in noise] + talk_of(exchanges)[2:]
    assert play(reader(), talk, size)[:2] == tuple(map(b"".join, zip(*talk, strict=True)))


@pytest.mark.parametrize("reader", [postgres.PostgresReader, mysql.MysqlReader])
@seeded
@given(rest=BLOBS, reply=BLOBS)
def test_another_protocol_passes_unchanged(reader, rest, reply):
    reading, request = reader(), b"GET / HTTP/1.1\r\n" + rest
    assert play(reading, [(request, reply)], 1) == (request, reply, [])
    assert reading.garbled


def test_tls_and_compression_are_not_offered():
    reader = postgres.PostgresReader()
    (request,) = reader.requests(pg(b"", (80877103).to_bytes(4)))
    assert (request.data, request.answer, reader.asked_for_tls) == (b"", b"N", True)
    (reply,) = mysql.MysqlReader().replies(greeting(b"\xff\xff", b"\xff\xff"))
    assert reply.data == greeting(b"\xdf\xf7", b"\xff\xf1")


def test_a_commit_that_postgres_answers_with_rollback_did_not_commit():
    talk = [*PG_LOGIN, (pg(b"Q", b"COMMIT\0"), pg(b"C", b"ROLLBACK\0") + pg(b"Z", b"I"))]
    assert not play(postgres.PostgresReader(), talk, 1)[2][0].ok


def test_a_mysql_packet_that_goes_on_in_the_next_is_one_request():
    sql = b"\3INSERT INTO t VALUES ('" + b"x" * 0xFFFFFF + b"')"
    talk = [*MY_LOGIN, (my(0, sql[:0xFFFFFF]) + my(1, sql[0xFFFFFF:]), my(2, ok()))]
    kinds = [each.meaning.kind for each in play(mysql.MysqlReader(), talk, 1 << 16)[2]]
    assert kinds == [Kind.WRITE, Kind.END]


@pytest.mark.parametrize(
    "xid",
    ["'a''b','',1", '"a\'b"', r"'a\'b', ''", "0x612762", "X'612762',x'',0x1", "_binary'a''b' ONE PHASE"],
)
def test_each_spelling_of_a_mysql_xid_is_the_one_that_the_server_lists(xid):
    (meaning,) = mysql.meanings(f"xa commit {xid}")
    assert meaning[:2] == (Kind.COMMIT_PREPARED, mysql.WIRE.listed((1, 3, 0, "0x612762")))


@seeded
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20))
def test_any_gid_can_be_finished_and_fits_in_a_line(gid):
    xid = postgres.WIRE.listed([gid])
    assert xid.isprintable()
    for literal in (postgres.WIRE.literal(xid), "'{}'".format(gid.replace("'", "''"))):
        assert postgres.meanings(f"COMMIT PREPARED {literal}")[0].xid == xid


@pytest.mark.parametrize(
    ("sql", "kind", "names"),
    [
        (
            'INSERT INTO public."Debit" (a) VALUES ($1) ON CONFLICT (a) DO UPDATE SET a = 1',
            Kind.WRITE,
            {"debit"},
        ),
        ("WITH x AS (DELETE FROM ONLY a RETURNING *) INSERT INTO b SELECT * FROM x", Kind.WRITE, {"a", "b"}),
        ("SELECT (replace(a, 'x', 'y')) FROM t", Kind.OTHER, set()),
        ("SELECT * FROM t FOR NO KEY UPDATE SKIP LOCKED", Kind.LOCK, {"t"}),
        ("SELECT pay($1)", Kind.CALL, {"pay"}),
        ("SELECT 1", Kind.OTHER, set()),
    ],
)
def test_a_statement_names_what_it_changes(sql, kind, names):
    (meaning,) = postgres.meanings(sql)
    assert (meaning.kind, meaning.names) == (kind, names)
