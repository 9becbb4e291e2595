"""Servers that the harness knows only by URL, and a run that is watched from outside."""

import asyncio
import json
import os
from contextlib import asynccontextmanager
from dataclasses import replace
from urllib.parse import quote

from tests.support import running
from tests.support.servers import query
from tests.support.waiting import until

ODD_PASSWORD = 'p@ss:/?#[]%" é日🙂'
TOTAL = 2 * 10_000 * 1_000_000  # of the transfer workload


class Outside:
    def __init__(self, servers):
        self.servers = servers
        self.env = {f"INDOUBT_{role.upper()}_URL": running.url(server) for role, server in servers.items()}

    def log_in(self, role, user, password, parameters):
        server = self.servers[role]
        login = f"{running.SCHEMES[role]}://{user}:{quote(password, safe='')}"
        self.env[f"INDOUBT_{role.upper()}_URL"] = f"{login}@localhost:{server.address.port}?{parameters}"

    async def indoubt(self, *words, without=(), **options):
        return await asyncio.to_thread(running.indoubt, *words, env=self._env(without), **options)

    def _env(self, without):
        return self.env | {f"INDOUBT_{role.upper()}_URL": "" for role in without}

    async def ask(self, role, sql, database=None):
        server = self.servers[role]
        address = replace(server.address, database=database or server.address.database)
        return await query(address, server.engine.name, sql)

    async def left(self, folder):
        """The run's databases and prepared branches, as the servers list them."""
        ours = tuple(manifest["namespace"] for manifest in manifests(folder))
        assert ours
        return (
            {name for name in await self.databases() if name.startswith(ours)},
            {xid for xid in await self.prepared() if xid.startswith(ours)},
        )

    async def databases(self):
        rows = await self.ask("mysql", "SHOW DATABASES")
        for role in ("postgres", "log"):
            rows += await self.ask(role, "SELECT datname FROM pg_database")
        return {name for (name,) in rows}

    async def prepared(self):
        rows = await self.ask("postgres", "SELECT gid FROM pg_prepared_xacts")
        xids = [row[-1] for row in await self.ask("mysql", "XA RECOVER CONVERT XID")]
        texts = (xid.decode() if isinstance(xid, bytes) else xid for xid in xids)
        return {gid for (gid,) in rows} | {bytes.fromhex(text[2:]).decode("latin-1") for text in texts}

    async def money(self, folder):
        """In the last trial of a run of the transfer workload."""
        sql = "SELECT sum(balance) FROM account"
        stores = manifests(folder)[-1]["stores"]
        return sum([(await self.ask(store["engine"], sql, store["database"]))[0][0] for store in stores])

    @asynccontextmanager
    async def started(self, folder, scenario, *words, without=(), **how):
        """A run of this scenario into folder/run, in a process group of its own as in a terminal."""
        (folder / "scenario.toml").write_text(scenario)
        words, env = ("run", "scenario.toml", "--out", "run", *words), self._env(without)
        with running.started(folder / "output", *words, env=env, cwd=folder, **how) as process:
            yield Run(process, folder)


class Run:
    def __init__(self, process, folder):
        self.process = process
        self.folder = folder / "run"
        self._output = folder / "output"

    @property
    def output(self):
        return self._output.read_text()

    async def until(self, condition):
        await until(lambda: condition() or self.process.poll() is not None, 300)
        assert self.process.poll() is None, self.output

    async def until_held(self, trial=1):
        """Until an operation has stopped at the fault's point."""
        files = f"trials/{trial:03d}-*/events/*.tsv"
        await self.until(lambda: any(b"held here" in path.read_bytes() for path in self.folder.glob(files)))

    async def end(self, signum):
        os.killpg(self.process.pid, signum)
        return await self.wait()

    async def wait(self):
        await until(lambda: self.process.poll() is not None, running.PATIENCE_S)
        assert "Traceback" not in self.output, self.output
        return self.process.poll()


def manifests(folder):
    return [json.loads(path.read_text()) for path in sorted(folder.glob("trials/*/databases.json"))]


def stuck_at(point, protocol, workload="transfer", more=""):
    """A scenario whose coordinator dies at the point, and stays dead."""
    return f"""
        workload = "{workload}"
        protocols = ["{protocol}"]
        load = {{ rate = 20, warmup = 0, duration = "10m" }}
        fault = [{{ kind = "kill", target = "coordinator", point = "{point}", at = "200ms" }}]
        {more}
    """
