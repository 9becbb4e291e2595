"""What the checks before a run say of a store's tables, triggers and dump."""

import pytest
import tomli_w

from harness.doctor.checks import preflight
from harness.engines.model import QueryError
from harness.scenario.file import load_scenario
from harness.systems.table import CATALOG
from workloads.errors import InputError

ITEM = "CREATE TABLE item (id int PRIMARY KEY, n int NOT NULL); INSERT INTO item VALUES (1, 1000);"
TAKE = "UPDATE item SET n = n - 1 WHERE id = 1"
LATE = """
    CREATE FUNCTION ring() RETURNS void LANGUAGE plpgsql AS $$ BEGIN {}; END $$;
    CREATE FUNCTION low() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN IF NEW.n < 900 THEN PERFORM ring(); END IF; RETURN NULL; END $$;
    CREATE TRIGGER watch AFTER {} ON item FOR EACH ROW EXECUTE FUNCTION low();"""


@pytest.fixture
def check(servers, tmp_path):
    """The caveats of a one-step workload with this dump."""

    async def check(engine, dump, do=TAKE, more="", protocols=("2pc", "saga"), prepared=False):
        store = {"engine": engine, "setup_file": "shop.sql", "more_setup": more}
        workload = {"store": {"shop": store}, "step": [{"name": "take", "store": "shop", "do": do}]}
        if prepared:  # as it is only beside another store
            workload["store"]["other"] = {"engine": engine, "setup": "CREATE TABLE other (n int)"}
            workload["step"].append({"name": "look", "store": "other", "do": "SELECT 1"})
        (tmp_path / "shop.sql").write_text(dump)
        (tmp_path / "w.toml").write_text(tomli_w.dumps(workload))
        (tmp_path / "s.toml").write_text('workload = "w.toml"')
        plans = load_scenario(str(tmp_path / "s.toml"), catalog=CATALOG, protocols=protocols).plans
        return await preflight(servers, plans, [plans[0].setting], tmp_path, print) or []

    return check


@pytest.mark.parametrize(
    ("engine", "dump", "do", "fix"),
    [
        *(
            (
                "mysql",
                f"CREATE TABLE Log (n int NOT NULL) ENGINE={name}",
                "INSERT INTO `Log` VALUES (1)",
                "ALTER TABLE `Log` ENGINE=InnoDB;",
            )
            for name in ("MyISAM", "MEMORY", "CSV", "ARCHIVE", "BLACKHOLE")
        ),
        (
            "mysql",
            f"""{ITEM} CREATE TABLE log (n int) ENGINE=MyISAM; CREATE VIEW recent AS SELECT n FROM log;
            CREATE PROCEDURE note() INSERT INTO recent VALUES (1);
            CREATE TRIGGER noted AFTER UPDATE ON item FOR EACH ROW CALL note();""",
            TAKE,
            "ALTER TABLE `log` ENGINE=InnoDB;",
        ),
        ("postgres", ITEM.replace("TABLE", "UNLOGGED TABLE"), TAKE, "ALTER TABLE item SET LOGGED;"),
        (
            "postgres",
            """CREATE SCHEMA old; CREATE TABLE item (id int, n int) PARTITION BY LIST (id);
            CREATE UNLOGGED TABLE old."Part 1" PARTITION OF item DEFAULT;
            CREATE VIEW shown AS TABLE item;""",
            "INSERT INTO shown VALUES (1, 1)",
            'ALTER TABLE old."Part 1" SET LOGGED;',
        ),
        (
            "postgres",
            f"{ITEM} CREATE UNLOGGED TABLE log (n int);"
            + LATE.format("INSERT INTO log VALUES (1)", "UPDATE"),
            TAKE,
            "ALTER TABLE log SET LOGGED;",
        ),
    ],
)
async def test_a_written_table_that_is_unsafe_is_refused_with_a_fix_that_works(check, engine, dump, do, fix):
    with pytest.raises(InputError, match=r'store\.shop: table .* step "take" writes to it') as refusal:
        await check(engine, dump, do)
    assert f"Fix: {fix}" in str(refusal.value)
    assert await check(engine, dump, do, more=fix) == []


async def test_an_unsafe_table_that_is_only_read_is_a_caveat(check):
    dump = f"{ITEM} CREATE TABLE fee (n int) ENGINE=MyISAM; CREATE TABLE old (n int) ENGINE=MyISAM"
    [caveat] = await check("mysql", dump, "UPDATE item SET n = n - (SELECT count(*) FROM fee)")
    assert "`fee` has ENGINE=MyISAM" in caveat.text and "`old`" in caveat.text


async def test_our_own_tables_roll_back_whatever_the_default_engine(check, new):
    await new.ask("mysql", "SET GLOBAL default_storage_engine = MyISAM")
    try:
        assert await check("mysql", ITEM.replace("NULL);", "NULL) ENGINE=InnoDB;")) == []
        with pytest.raises(InputError, match="`item` has ENGINE=MyISAM"):
            await check("mysql", ITEM)
    finally:
        await new.ask("mysql", "SET GLOBAL default_storage_engine = InnoDB")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("PERFORM pg_notify('low', '')", "NOTIFY"),
        ("NOTIFY low", "NOTIFY"),
        ("LISTEN low", "LISTEN"),
        ("CREATE TEMP TABLE scrap (n int) ON COMMIT DROP", "a temporary table"),
        ("EXECUTE 'DECLARE c CURSOR WITH HOLD FOR SELECT 1'", "a WITH HOLD cursor"),
    ],
)
async def test_what_cannot_be_prepared_is_named_before_any_operation_meets_it(check, code, cause):
    [caveat] = await check("postgres", ITEM + LATE.format(code, "UPDATE"), prepared=True)
    assert f'step "take", do: can use {cause} (through trigger watch on item, function low' in caveat.text
    assert "after_commit" in caveat.text and caveat.protocols == ["2pc"]


async def test_a_temporary_table_in_a_mysql_routine_is_named_too(check, new):
    dump = f"""{ITEM} CREATE PROCEDURE low() BEGIN
        IF (SELECT n FROM item) < 900 THEN CREATE TEMPORARY TABLE scrap (n int); END IF; END;"""
    [caveat] = await check("mysql", dump, [TAKE, "CALL low()"], prepared=True)
    assert "can use a temporary table (through routine low)" in caveat.text
    with pytest.raises(QueryError, match="Temporary tables cannot be accessed inside XA"):
        await new.ask("mysql", "XA START 'indoubt_scrap'; CREATE TEMPORARY TABLE scrap (n int)", "mysql")


async def test_a_notification_that_no_prepared_step_can_reach_is_no_caveat(check):
    assert await check("postgres", ITEM + LATE.format("NOTIFY low", "DELETE"), prepared=True) == []
    reached = ITEM + LATE.format("NOTIFY low", "UPDATE")
    assert await check("postgres", reached, protocols=["saga"], prepared=True) == []
    assert await check("postgres", reached) == []  # one store commits in one phase


async def test_a_postgres_dump_loads_without_its_roles_and_says_that_policies_are_idle(check):
    dump = f"""CREATE SCHEMA public; CREATE SCHEMA app AUTHORIZATION shop_owner; {ITEM}
        ALTER TABLE public.item ENABLE ROW LEVEL SECURITY;
        CREATE POLICY rw ON public.item FOR UPDATE TO shop_app, "Other role" USING ('a' SIMILAR TO 'a');
        CREATE POLICY everyone ON item USING ('a' SIMILAR TO 'a'); CREATE POLICY bare ON item TO shop_app;
        ALTER POLICY rw ON item TO third; ALTER POLICY rw ON item RENAME TO write;"""
    [caveat] = await check("postgres", dump)
    assert "policies of item filter nothing" in caveat.text and "FORCE ROW LEVEL" in caveat.text


@pytest.mark.parametrize("sandbox", ["/*M!999999", "/*!999999"])
async def test_a_mariadb_dump_loads(check, sandbox):
    dump = f"""{sandbox}\\- enable the sandbox mode */
        /*!50003 SET sql_mode = 'STRICT_TRANS_TABLES,NO_AUTO_CREATE_USER,NO_ENGINE_SUBSTITUTION' */ ;
        /*!50003 SET collation_connection = utf8mb3_uca1400_ai_ci */ ;
        CREATE TABLE item (id int(11) PRIMARY KEY, n int(11), tag varchar(40) COLLATE utf8mb4_uca1400_as_cs)
            DEFAULT CHARSET=utf8mb4 COLLATE=utf8mb4_uca1400_ai_ci;
        INSERT INTO item VALUES (1, 1000, 'utf8mb4_uca1400_ai_ci');"""
    assert await check("mysql", dump) == []


@pytest.mark.parametrize(
    ("engine", "sql", "fix"),
    [
        ("mysql", "CREATE TABLE t (n int) ENGINE=InnoDB PAGE_CHECKSUM=1", "remove the table option"),
        ("mysql", "CREATE SEQUENCE s START WITH 1", "AUTO_INCREMENT"),
        ("mysql", "CREATE TABLE t (id uuid NOT NULL)", "char(36)"),
        ("mysql", "CREATE TABLE t (id char(36) DEFAULT uuid())", "DEFAULT (uuid())"),
        ("mysql", "CREATE TABLE t (n int) WITH SYSTEM VERSIONING", "remove WITH SYSTEM VERSIONING"),
        ("mysql", "CREATE TABLE t (a text DEFAULT 'x')", "in brackets"),
        ("mysql", "CREATE TABLE t (a text) COLLATE=utf8mb4_nopad_bin", "utf8mb4_0900_ai_ci"),
        ("postgres", "SET default_with_oids = true", "remove WITH OIDS"),
        ("postgres", "SET from_the_future = 0", "remove this SET"),
        ("postgres", "CREATE TABLE t (n int) TABLESPACE fast", "--no-tablespaces"),
        ("postgres", 'CREATE TABLE t (a text COLLATE "xx_YY")', "remove the COLLATE"),
    ],
)
async def test_what_a_server_refuses_is_named_by_file_and_line_with_its_fix(check, engine, sql, fix):
    with pytest.raises(InputError, match=r"shop\.sql, line 3: the server said") as refusal:
        await check(engine, f"{ITEM}\n\n{sql};")
    assert fix in str(refusal.value).partition("Fix: ")[2]


async def test_a_mistake_in_more_setup_is_not_blamed_on_the_dump(check):
    with pytest.raises(InputError, match=r"store\.shop\.more_setup, line 2: the server said"):
        await check("postgres", ITEM, more="SELECT 1;\nDELETE FROM nowhere")
