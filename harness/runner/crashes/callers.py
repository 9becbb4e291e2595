"""Telling the recorder of each call that a service makes to a stand-in, and of the process that made it."""

from collections.abc import Callable

from harness.engines.http.ledger import Effect
from harness.errors import RunError
from harness.faults.wire.recorder import Recorder
from harness.runfolder.crashes import Signature
from harness.runner.deployment import Deployment
from harness.service.host import ServiceHost
from workloads.model import OutsideStore
from workloads.routes import Route


class CallWatch:
    """It is the `Watch` of one store's stand-in."""

    def __init__(
        self, store: OutsideStore, deployment: Deployment, host: ServiceHost, recorder: Recorder
    ) -> None:
        self._store = store
        self._deployment = deployment
        self._host = host
        self._recorder = recorder

    async def __call__(self, port: int, route: Route, carry_out: Callable[[], Effect]) -> bool:
        signature = Signature(self._store.name, "call", route.name)
        if not route.has_rows:
            self._recorder.gets.add(signature)
            carry_out()
            return True
        try:
            return await self._recorder.call(self._caller(port), signature, lambda: carry_out()[1:])
        except RunError as error:
            self._deployment.nodes.fail(error)
            return False

    def _caller(self, port: int) -> str | None:
        """The process that holds the connection: one may have been handed another's address.

        A child that has left its process's tree is killed with the process whose address it was given.
        """
        if not (origin := self._deployment.network.origin(self._store.server, port)):
            return None
        given_to, own_port = origin
        return self._host.process_using(own_port) or (None if self._store.port else given_to)
