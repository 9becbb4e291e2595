"""Every use of the private parts of aiomysql and PyMySQL. `driver` is a connection of aiomysql's."""

import asyncio
from typing import Any

import aiomysql
from pymysql import connections

connections.TEXT_TYPES.add(242)  # VECTOR, whose bytes both drivers would otherwise decode as ASCII


class QuietCursor(aiomysql.Cursor):  # type: ignore[misc]
    async def _show_warnings(self, connection: object) -> None:
        """aiomysql would print each of the server's notes as a Python warning."""


def transport(driver: Any) -> asyncio.Transport:
    own: asyncio.Transport = driver._writer.transport
    return own


def has_ended(driver: Any) -> bool:
    """aiomysql's own `closed` knows only of the ends that it has run into."""
    reader = driver._reader
    return reader is None or reader.at_eof() or reader.exception() is not None


def descriptor(driver: Any) -> int:
    """Of either driver's socket, or -1 if it has just been reset."""
    if isinstance(driver, aiomysql.Connection):
        link = transport(driver).get_extra_info("socket")
    else:
        link = driver._sock
    return int(link.fileno()) if link else -1


def last_result(driver: Any) -> Any:
    """Of either driver. Unlike a cursor, it has the server's message and each column's table."""
    return driver._result


def forget_result(driver: Any) -> None:
    driver._result = None


async def send_command(driver: Any, command: int, argument: bytes) -> None:
    await driver._execute_command(command, argument)


async def read_packet(driver: Any) -> Any:
    return await driver._read_packet()
