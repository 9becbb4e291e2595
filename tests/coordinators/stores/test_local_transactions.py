import asyncio
from types import SimpleNamespace

import pytest

from coordinators.model import Failed, Invalid, Refused, Unknown, now_ms
from coordinators.points import Loss, Trap
from coordinators.stores.inbox import Duplicate, Stale
from coordinators.stores.outbox import SqlOutbox
from tests.coordinators.stores.bank import CREDIT, DEBIT, eventually, message, running


async def assert_untouched(bank):
    assert await bank.balances() == [100, 100]
    assert [await bank.count(f"indoubt_{table}") for table in ("witness", "inbox", "outbox")] == [0, 0, 0]
    assert await bank.unlocked()


async def test_several_statements_commit_with_their_witness_entry_and_message(bank):
    sql = f"""{DEBIT} -- first
        ; SELECT balance AS Rest FROM account WHERE id = 1
        ; UPDATE account SET balance = :rest + 1 WHERE id = 2 -- last"""
    assert await bank.apply(sql, rows=1, messages=[message()]) == {"rest": 90}
    assert await bank.balances() == [90, 91]
    assert [await bank.count(f"indoubt_{table}") for table in ("witness", "inbox", "outbox")] == [1, 1, 1]


async def test_a_guard_that_matches_nothing_refuses(bank):
    with pytest.raises(Refused, match="step: matched 0 rows, not 1"):
        await bank.apply(f"{DEBIT} AND balance >= 500; {CREDIT}", rows=1, messages=[message()])
    await assert_untouched(bank)


async def test_a_guard_counts_rows_matched_and_not_rows_changed(bank):
    await bank.apply("UPDATE account SET balance = balance", rows=2)
    upsert = {"postgres": "ON CONFLICT (id) DO UPDATE SET", "mysql": "ON DUPLICATE KEY UPDATE"}[bank.engine]
    await bank.apply(f"INSERT INTO account VALUES (1, 0) {upsert} balance = 1", rows=1)
    await bank.apply(f"INSERT INTO account VALUES (1, 0), (2, 0) {upsert} balance = 2", rows=2)
    assert await bank.balances() == [2, 2]


async def test_an_error_in_a_later_statement_undoes_the_earlier_ones(bank):
    with pytest.raises(Refused):
        await bank.apply(f"{CREDIT}; UPDATE account SET balance = -1 WHERE id = 1; {CREDIT}")
    with pytest.raises(Refused):
        await bank.apply(f"{CREDIT}; INSERT INTO account VALUES (1, 1)")  # a duplicate, but not the inbox's
    with pytest.raises(Invalid, match=r'step "step", do: .*nowhere'):
        await bank.apply(f"{CREDIT}; DELETE FROM nowhere")
    await assert_untouched(bank)


async def test_a_lock_timeout_undoes_the_whole_action(bank):
    async with bank.branch(DEBIT):
        with pytest.raises(Failed, match=r"(?i)lock"):
            await bank.apply(f"{CREDIT}; {DEBIT}")
    await assert_untouched(bank)


async def test_a_deadlock_victim_leaves_nothing(bank):
    async with bank.client(lock_timeout_s=20) as bank, bank.branch(DEBIT) as one, bank.branch(CREDIT) as two:

        async def cross(branch, sql):
            write = bank.write(sql)
            await branch.run(write.step, "do", write.action, write.operation.params)
            await branch.prepare()
            await branch.finish(True)

        results = await asyncio.gather(cross(one, CREDIT), cross(two, DEBIT), return_exceptions=True)
    assert sorted(isinstance(result, Failed) for result in results if result) == [True]
    assert await bank.balances() == [90, 110]
    assert await bank.unlocked()


async def test_copies_at_once_apply_once(bank):
    write = bank.write(DEBIT, messages=[message()])
    async with bank.client(lock_timeout_s=20) as bank:
        results = await asyncio.gather(*(bank.store.apply(write) for _ in range(8)), return_exceptions=True)
    assert sorted(type(result).__name__ for result in results) == ["Duplicate"] * 7 + ["dict"]
    assert (await bank.balances(), await bank.count("indoubt_outbox")) == ([90, 100], 1)


async def test_ids_that_differ_in_case_or_padding_are_no_duplicates(bank):
    for op_id in ("aB", "Ab", "aB ", "x" * 63 + "1", "x" * 63 + "2"):
        await bank.apply(DEBIT, op_id=op_id)
    assert await bank.balances() == [50, 100]


async def test_a_column_cannot_replace_the_operations_id(bank):
    assert await bank.apply("SELECT 'other' AS op_id; SELECT :op_id AS id", op_id="ours") == {"id": "ours"}


async def test_an_action_with_no_statements_still_leaves_its_witness(bank):
    await bank.apply("")
    await bank.finish(await bank.prepare(""), True)
    assert await bank.count("indoubt_witness") == 2


async def test_no_row_returns_nulls(bank):
    assert await bank.apply("SELECT balance FROM account WHERE id = 3") == {"balance": None}


async def test_postgres_routines_and_deferred_constraints(postgres):
    await postgres.sql(
        """CREATE TABLE ticket (n int UNIQUE DEFERRABLE INITIALLY DEFERRED);
        CREATE FUNCTION check_ticket() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            RAISE NOTICE 'checking';
            IF NEW.n = 13 THEN RAISE 'unlucky'; END IF;
            IF NEW.n = 14 THEN RAISE 'sold out' USING ERRCODE = 'U0001'; END IF;
            RETURN NEW; END $$;
        CREATE TRIGGER t BEFORE INSERT ON ticket FOR EACH ROW EXECUTE FUNCTION check_ticket();
        CREATE PROCEDURE take(n int, OUT rest int) LANGUAGE plpgsql AS $$ BEGIN
            UPDATE account SET balance = balance - n WHERE id = 1 RETURNING balance INTO rest; END $$;
        CREATE PROCEDURE commits() LANGUAGE plpgsql AS $$ BEGIN COMMIT; END $$"""
    )
    for values, reason in (("(13)", "unlucky"), ("(14)", "sold out"), ("(1), (1)", "unique")):
        with pytest.raises(Refused, match=reason):
            await postgres.apply(f"{DEBIT}; INSERT INTO ticket VALUES {values}", messages=[message()])
    with pytest.raises(Refused, match="unique"):
        async with postgres.branch(f"{DEBIT}; INSERT INTO ticket VALUES (1), (1)") as branch:
            await branch.prepare()
    with pytest.raises(Invalid, match="begins, commits or rolls back"):
        await postgres.apply(f"{DEBIT}; CALL commits()")
    await assert_untouched(postgres)
    assert await postgres.apply("CALL take(:n, NULL)", n=7) == {"rest": 93}


async def test_mysql_routines(mysql):
    await mysql.sql(
        "CREATE TABLE ticket (n int)",
        """CREATE TRIGGER t BEFORE INSERT ON ticket FOR EACH ROW
            SIGNAL SQLSTATE '45001' SET MESSAGE_TEXT = 'sold out', MYSQL_ERRNO = 2013""",
        "CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN 2 * n",
        """CREATE PROCEDURE take(n int) BEGIN
            UPDATE account SET balance = balance - n WHERE id = 1;
            SELECT balance AS rest FROM account WHERE id = 1; SELECT twice(n) AS doubled; END""",
        "CREATE PROCEDURE fails_late() BEGIN SELECT 1 AS one; INSERT INTO account VALUES (1, 1); END",
        "CREATE PROCEDURE rolls_back() ROLLBACK",
    )
    with pytest.raises(Refused, match="sold out"):
        await mysql.apply(f"{DEBIT}; INSERT INTO ticket VALUES (1)")
    with pytest.raises(Refused, match="Duplicate"):
        await mysql.apply(f"{DEBIT}; CALL fails_late()")
    with pytest.raises(Invalid, match="the protocol's job"):
        await mysql.apply(f"{DEBIT}; CALL rolls_back(); {CREDIT}", messages=[message()])
    with pytest.raises(Invalid, match="the protocol's job"):
        async with mysql.branch(f"{DEBIT}; CALL rolls_back()"):
            pass
    await assert_untouched(mysql)
    sql = "CALL take(:n); UPDATE account SET balance = :rest + :doubled WHERE id = 2"
    assert await mysql.apply(sql, rows=1, n=7) == {"rest": 93, "doubled": 14}
    assert await mysql.balances() == [93, 107]


async def test_commit_in_a_failed_transaction_is_no_success(postgres):
    for ending in ("COMMIT", "PREPARE TRANSACTION 'never'"):
        async with postgres.database.session() as connection:
            with pytest.raises(Invalid):
                await connection.call("BEGIN", DEBIT, "SELECT 1 / 0")
            with pytest.raises(Failed, match="rolled the transaction back"):
                await connection.write(ending)


async def test_a_commit_whose_answer_is_lost_is_unknown_and_its_repeat_a_duplicate(bank):
    async with bank.proxied() as (proxy, far):

        async def lose(port):
            assert proxy.drop_answer(port, lambda: None)

        far.points.losses.append(Loss(bank.engine, "", lose))
        write = far.write(DEBIT)
        with pytest.raises(Unknown):
            await far.store.apply(write)
        await eventually(lambda: bank.count("indoubt_inbox"))
        with pytest.raises(Duplicate):
            await far.store.apply(write)
    assert await bank.balances() == [90, 100]


async def test_a_connection_that_ends_between_statements_is_a_transient_failure(bank):
    async with bank.proxied() as (proxy, far), far.branch(DEBIT) as branch:
        proxy.reset()
        await eventually(bank.unlocked)
        write = far.write(CREDIT)
        with pytest.raises(Failed):
            await branch.run(write.step, "do", write.action, write.operation.params)
    await assert_untouched(bank)


async def test_a_client_that_is_cut_off_gives_up_and_keeps_no_locks(bank):
    async with bank.proxied(call_timeout_s=1, retry_budget_s=0) as (proxy, far):

        async def cut(_):
            proxy.hold()

        far.points.traps.append(Trap("before-do-commit", cut))
        with pytest.raises(Unknown, match="no answer"):
            await far.apply(DEBIT)
        await eventually(bank.unlocked)
    await assert_untouched(bank)


async def test_each_call_on_a_connection_has_its_own_time_limit(postgres, monkeypatch):
    async with postgres.proxied(call_timeout_s=1) as (proxy, far), far.database.session() as connection:
        with monkeypatch.context() as patch:
            for second in range(6):  # time passes only between these calls, so no stall can end one
                clock = SimpleNamespace(monotonic=lambda second=second: second)
                patch.setattr("coordinators.stores.connection.time", clock)
                await connection.call("SELECT pg_sleep(0.2)")
        await connection.call("SELECT pg_sleep(1.2)", patience_s=3600)
        proxy.hold()
        with pytest.raises(Failed, match="no answer"):
            await connection.call("SELECT 1")


async def test_one_silent_connection_condemns_the_idle_ones(bank):
    async with bank.proxied(call_timeout_s=1) as (proxy, far):
        async with far.database.session() as one, far.database.session() as other:
            pass
        proxy.hold()
        with pytest.raises(Failed, match="no answer"):
            await far.database.rows("SELECT 1")
        assert one.closed and other.closed


async def test_cancelling_an_action_rolls_it_back(bank):
    held = asyncio.Event()

    async def hold(_):
        held.set()
        await asyncio.Future()

    bank.points.traps.append(Trap("before-do-commit", hold))
    async with running(bank.apply(DEBIT)):
        await held.wait()
    await eventually(bank.unlocked)
    await assert_untouched(bank)


async def test_work_older_than_the_watermark_is_refused(bank):
    now = now_ms()
    await bank.sql(f"UPDATE indoubt_watermark SET closed_ms = {now}, pruned_ms = {now - 10}")
    with pytest.raises(Stale):
        await bank.apply(DEBIT, created_ms=now - 11)
    with pytest.raises(Stale):
        await bank.apply(DEBIT, created_ms=now - 1, admits=True)
    await assert_untouched(bank)
    await bank.apply(DEBIT, created_ms=now - 1)
    await bank.apply(DEBIT, created_ms=now, admits=True)
    assert await bank.balances() == [80, 100]


async def test_an_outbox_is_read_and_cleared_past_a_prepared_row_that_commits_late(bank):
    outbox = SqlOutbox("bank", bank.database)
    late = message("late")
    subject = await bank.prepare(DEBIT, [late])
    await bank.store.send([message(str(n)) for n in range(20)])
    rows = await outbox.read(["relay"], (), 100)
    assert len(rows) == 20
    await outbox.remove(rows)
    await bank.finish(subject, True)
    assert [row.body for row in await outbox.read(["relay"], (), 100)] == [late.encode()]
