"""The user's own service, as a system. harness/service/ does its work."""

from collections.abc import Collection
from dataclasses import dataclass

from coordinators.runtime.resources import Resources
from harness.engines.engine import StoreDatabase
from harness.scenario.model import Service, Setting
from harness.service.checks import check_service
from harness.service.host import ServiceHost
from harness.systems.host import Ground, Host
from harness.systems.log_database import LogDatabase
from harness.systems.system import Layout, System
from workloads.reading import duration_text


@dataclass(frozen=True, kw_only=True)
class Own(System):
    service: Service

    def layout(self, setting: Setting) -> Layout:
        return Layout(setting, service=self.service)

    def assemble(self, resources: Resources) -> None:
        """None of its processes is ours."""

    def check(self, name: str, setting: Setting, source: str) -> None:
        check_service(name, setting, source)

    def host(self, ground: Ground) -> Host:
        assert ground.taps
        return ServiceHost(
            ground.plan,
            ground.stores,
            ground.outside,
            ground.nodes,
            ground.taps,
            ground.supervisor,
            ground.scratch,
            ground.stack,
        )

    async def tables(
        self, layout: Layout, log: LogDatabase | None, stores: Collection[StoreDatabase]
    ) -> None:
        """Its own cannot be told from the rest of its application's."""


def own_system(service: Service) -> Own:
    about = service.about.rstrip(".") or "A service of your own"
    quiet = duration_text(service.quiet_s)
    return Own(
        about=f"{about}. It is watched on the wire, and counts as settled after {quiet} with no change.",
        points=(),
        service=service,
    )
