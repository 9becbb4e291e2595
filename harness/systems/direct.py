"""A system whose coordinator calls the stores. Only an after_commit step goes by message."""

from collections.abc import Callable
from dataclasses import dataclass

from coordinators.locks.assembly import LockingSagaProcess
from coordinators.messaging.assembly import Messaging
from coordinators.model import Coordinator
from coordinators.runtime.resources import Resources
from harness.scenario.model import Setting
from harness.systems.calling import no_calling_store
from harness.systems.system import Finishing, Layout, System, has_follow_ups
from workloads.model import Workload


@dataclass(frozen=True, kw_only=True)
class Direct(System):
    coordinator: Callable[[Resources], Coordinator]

    def layout(self, setting: Setting) -> Layout:
        return Layout(setting, self.log, messages=has_follow_ups(setting.workload))

    def assemble(self, resources: Resources) -> Coordinator | None:
        if resources.spec.role == "coordinator":
            return self.coordinator(resources)
        if resources.spec.role == "service":
            LockingSagaProcess(resources).follow_up_service()
        else:
            Messaging(resources).extra_relay(of_log=False)
        return None

    def obstacle(self, setting: Setting) -> str | None:
        return super().obstacle(setting) or no_calling_store(self.layout(setting))

    def finishing(self, workload: Workload) -> Finishing:
        if not self.recovers:
            return Finishing.NOT_OURS
        return Finishing.FOLLOW_UPS if has_follow_ups(workload) else Finishing.NOTHING_LEFT
