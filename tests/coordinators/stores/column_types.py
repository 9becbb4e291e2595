"""A value of each column type. `apply(engine, sql, **params)` runs a step and returns its columns."""

from coordinators.stores import codec

UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
SETUP = {
    "postgres": ("CREATE TYPE mood AS ENUM ('sad', 'glad')", "CREATE DOMAIN weight AS real"),
    "mysql": (),
}
# A type, and a value in SQL.
TYPES = {
    "mysql": [
        *(("bit(1)", "1"), ("bit(1)", "0"), ("bit(8)", "49"), ("bit(16)", "12594"), ("bit(64)", "~0")),
        *(("binary(16)", f"UUID_TO_BIN('{UUID}')"), ("binary(4)", "'a'"), ("varbinary(4)", "X'00ff20'")),
        *(("float", "0.1"), ("float", "-3.40282e38"), ("float(7, 2)", "19.99"), ("double", "5e-324")),
        *(("time(6)", "'-838:59:58.000001'"), ("time", "'00:00:01'"), ("year", "2024"), ("year", "0")),
        *(("set('a', 'b', '1')", "'a,1'"), ("set('a')", "''"), ("enum('2', '1')", "'1'")),
        *(("json", """'{"a": [1, 0.1, "é"]}'"""), ("json", "'null'"), ("json", """'"text"'""")),
        *(("bigint unsigned", "~0"), ("boolean", "true"), ("decimal(65, 30)", "1e-30")),
        *(("date", "0"), ("date", "'2020-00-00'"), ("datetime(3)", "0"), ("timestamp", "0")),
        *(("timestamp(6)", "'2024-02-29 01:02:03.000004'"), ("char(4) CHARACTER SET latin1", "'é'")),
        *(("varchar(4) COLLATE utf8mb4_bin", "'a '"), ("point", "POINT(0.1, 2)")),
    ],
    "postgres": [
        *(("real", "0.1"), ("real", "1.2345678"), ("real", "'NaN'"), ("real", "'1e-45'"), ("weight", "0.1")),
        *(("float8", "'5e-324'"), ("float8", "'-Infinity'"), ("numeric", "'Infinity'"), ("int2", "-32768")),
        *(("money", "-1234.5"), ("interval", "'1 year -2 days 00:00:00.1'"), ("timetz", "'01:02+05:30'")),
        *(("int[]", "'{{1,NULL},{2,3}}'"), ("real[]", "'{0.1}'"), ("bytea[]", "ARRAY['\\x00'::bytea]")),
        *(("jsonb", """'{"a": 1.10}'"""), ("jsonb", "'null'"), ("uuid", f"'{UUID}'"), ("mood", "'glad'")),
        *(("inet", "'::1/64'"), ("cidr", "'10.0.0.0/8'"), ("macaddr", "'08:00:2b:01:02:03'")),
        *(("numrange", "'(,1.5]'"), ("tstzrange", "'empty'"), ("int4multirange", "'{[1,3),[5,7)}'")),
        *(("date", "'-infinity'"), ("timestamptz", "'infinity'"), ("time", "'24:00'"), ("char(4)", "'a'")),
        *(("bit(1)", "'1'"), ("bit(8)", "'00000101'"), ("varbit", "''"), ("tsvector", "'a:1 b'")),
        *(("oid", "4294967295"), ("pg_lsn", "'1/2'"), ("boolean", "false")),
    ],
}
# PostgreSQL's type and value, then MySQL's.
PAIRS = [
    ("money", "-1234.5", "decimal(10, 2)", "-1234.5"),
    ("real", "0.1", "float", "0.1"),
    ("bit(8)", "'00000101'", "bit(8)", "5"),
    ("boolean", "true", "bit(1)", "1"),
    ("interval", "'1 day 02:00:00.5'", "time(1)", "'26:00:00.5'"),
    ("interval", "'2 days'", "time", "'48:00:00'"),
    ("numeric", "18446744073709551615", "bigint unsigned", "~0"),
]


def table(name, columns):
    types = ", ".join(f"c{n} {kind}" for n, (kind, _) in enumerate(columns))
    row = ", ".join(value for _, value in columns)
    return f"CREATE TABLE {name} ({types}); INSERT INTO {name} VALUES ({row})"


def tables(engine):
    """The statements that make them. As in a dump, MySQL is lax only while it loads."""
    halves = [pair[:2] if engine == "postgres" else pair[2:] for pair in PAIRS]
    lax = "SET sql_mode = '';" if engine == "mysql" else ""
    return [*SETUP[engine], f"{lax}{table('typed', TYPES[engine])}; {table('paired', halves)}"]


async def unequal(apply, name, source, target):
    """The columns of a table whose value, read in `source`, does not find its row in `target`."""
    values, found = await apply(source, f"SELECT * FROM {name}"), []
    for form in (values, codec.loads(codec.dumps(values))):
        for column, value in form.items():
            sql = f"SELECT count(*) AS n FROM {name} WHERE {column} = :value"
            if await apply(target, sql, value=value) != {"n": 1}:
                found.append((column, value))
    return found
