"""These fail when a private part of aiomysql, PyMySQL or mysql-replication moves."""

import asyncio
import os
import stat
import struct
import warnings

import aiomysql
import pymysql
import pytest
from pymysql.constants import CLIENT, COMMAND, FIELD_TYPE
from pymysql.protocol import MysqlPacket

from coordinators.stores.mysql import internals
from coordinators.stores.mysql.binlog import Decoder
from tests.coordinators.listening import listening
from tests.support.waiting import until

ABILITIES = CLIENT.PROTOCOL_41 | CLIENT.SECURE_CONNECTION
GREETING = b"\x0a9.0.0\0" + struct.pack("<I8sxHBHHB10x12sx", 7, b"s" * 8, ABILITIES, 45, 2, 0, 21, b"s" * 12)
EOF = b"\xfe\0\0\2\0"
VECTOR = b"\3def\0\0\0\1v\0\x0c" + struct.pack("<HIBHBxx", 63, 4, 242, 0, 0)


def ok(rows=0, notes=0, message=b""):
    return struct.pack("<xBxHH", rows, 2, notes) + message


ANSWERS = {
    b"\3REPLACE": [ok(2, message=b"Records: 1")],
    b"\3NOTED": [ok(notes=1)],
    b"\3SHOW WARNINGS": [b"\xff\x28\x04#42000not to be asked"],
    b"\3VECTOR": [b"\1", VECTOR, EOF, b"\4\0\0\x80\xbf", EOF],
    b"\x12from here": [b"\0an event"],
}


async def mysql(reader, writer):
    number, packets = -1, [GREETING]
    while True:
        for n, packet in enumerate(packets, number + 1):
            writer.write(len(packet).to_bytes(3, "little") + bytes([n]) + packet)
        *length, number = await reader.readexactly(4)
        asked = await reader.readexactly(int.from_bytes(length, "little"))
        if asked == b"\3HANG UP":
            return
        packets = ANSWERS.get(asked, [ok()])


@pytest.fixture
async def options():
    async with listening(mysql) as address:
        yield {"host": address.host, "port": address.port, "user": "user", "autocommit": None}


@pytest.fixture
async def driver(options):
    driver = await aiomysql.connect(**options)
    yield driver
    driver.close()


def check_what_both_drivers_have(driver):
    result = internals.last_result(driver)
    assert (result.affected_rows, result.message, bool(result.has_next)) == (2, b"Records: 1", False)
    assert stat.S_ISSOCK(os.fstat(internals.descriptor(driver)).st_mode)


async def test_aiomysql_shows_its_result_and_socket(driver, options):
    await driver.query("REPLACE")
    check_what_both_drivers_have(driver)
    assert internals.transport(driver).get_extra_info("peername")[1] == options["port"]
    internals.forget_result(driver)
    assert internals.last_result(driver) is None


async def test_pymysql_shows_its_result_and_socket(options):
    def use():
        with pymysql.connect(**options, ssl_disabled=True) as driver:
            driver.query("REPLACE")
            check_what_both_drivers_have(driver)

    await asyncio.to_thread(use)


async def test_a_vector_stays_bytes(driver):
    await driver.query("VECTOR")
    result = internals.last_result(driver)
    assert (result.rows, result.fields[0].org_table) == (((b"\0\0\x80\xbf",),), "")


async def test_the_quiet_cursor_does_not_ask_for_notes(driver):
    with warnings.catch_warnings(action="error"):
        await (await driver.cursor(internals.QuietCursor)).execute("NOTED")
    with pytest.raises(pymysql.MySQLError, match="not to be asked"):
        await (await driver.cursor()).execute("NOTED")


async def test_any_command_can_be_sent_and_its_packets_read(driver):
    await internals.send_command(driver, COMMAND.COM_BINLOG_DUMP, b"from here")
    assert (await internals.read_packet(driver)).get_all_data() == b"\0an event"


async def test_an_end_is_seen_without_a_read(driver):
    assert not internals.has_ended(driver)
    await internals.send_command(driver, COMMAND.COM_QUERY, b"HANG UP")
    await until(lambda: internals.has_ended(driver))


def event(kind, body):
    return MysqlPacket(struct.pack("<xIBIIIH", 0, kind, 1, 19 + len(body), 0, 0) + body, "utf8")


def test_the_log_decoder_needs_no_server():
    decoder, table = Decoder("shop", checksum=False), struct.pack("<IHH", 9, 0, 1)
    columns = bytes([1, FIELD_TYPE.LONGLONG, 0, 0]) + b"\1\1\0" + b"\4\4\3seq"  # then its sign and its name
    decoder.decode(event(19, table + b"\4shop\0\x0eindoubt_outbox\0" + columns))
    written = decoder.decode(event(30, table + b"\2\0\1\1\0" + struct.pack("<q", 42)))
    assert [row["values"] for row in written.rows] == [{"seq": 42}]
