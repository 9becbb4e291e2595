import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web

from coordinators.model import Address
from harness.engines.local import claim_port
from harness.errors import RunError
from harness.processes.listener import listening
from harness.processes.nodes import Nodes
from harness.scenario.model import Program, Service
from harness.service.environment import Home
from harness.service.node import ServiceNode
from tests.support.waiting import until

START_TIMEOUT_S = 540


async def test_one_that_is_never_ready_is_given_up_with_its_answer_and_its_output(
    supervisor, tmp_path, monkeypatch
):
    """Its time runs out once it has spoken, and has been asked twice."""
    log, timeout, asked = tmp_path / "out.log", asyncio.timeout, []
    deadline = timeout(None)
    monkeypatch.setattr(asyncio, "timeout", lambda s: deadline if s == START_TIMEOUT_S else timeout(s))

    async def not_yet(request):
        asked.append(request.path)
        return web.Response(status=503)

    program = Program(("sh", "-c", "echo warming up; exec sleep 600"), True, "/health")
    service, nodes = (
        Service({"coordinator": program}, tmp_path, start_timeout_s=START_TIMEOUT_S),
        Nodes(None, ""),
    )
    with claim_port() as claim, listening(at := Address(*claim.getsockname()), not_yet):
        spec = SimpleNamespace(
            name="coordinator", protocol="mine", listen=at, output=log, apis={}, stores={}, outside={}
        )
        node = ServiceNode(spec, nodes, Home(service, supervisor, nodes, tmp_path, []), list)
        starting = asyncio.create_task(node.start())
        await until(lambda: starting.done() or (len(asked) > 1 and log.read_text()))
        deadline.reschedule(0)
        with pytest.raises(
            RunError, match=r"(?s)not ready 540s after its start \(GET /health gave 503\).*warming up"
        ):
            await starting
    assert not node.process.alive
