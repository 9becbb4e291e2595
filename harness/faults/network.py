"""The links between one deployment's processes, each through its own proxy when a scenario needs that."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import replace

from coordinators.model import Address
from coordinators.runtime.spec import LOCKS
from harness.faults.proxy import Proxy
from harness.load.job import NOBODY_THERE
from harness.scenario.model import Fault, Setting

CLIENT = "client"
KINDS = ("partition", "delay", "reset", "drop-reply")


class Network:
    def __init__(self, setting: Setting, stack: AsyncExitStack, breakable: bool) -> None:
        self._setting = setting
        self._stack = stack
        self._breakable = breakable
        self._links: dict[tuple[str, str], Proxy] = {}
        self._in_force: list[Fault] = []

    async def route(self, source: str, site: str, address: Address, listen: str = "127.0.0.1") -> Address:
        """Where `source` must connect to reach `address`, which is at `site`."""
        link = source, site
        if not self._breakable and not self._rtt_s(*link):
            return address
        if link not in self._links:
            proxy = Proxy(address.host, address.port, listen)
            proxy.refusal = NOBODY_THERE if source == CLIENT else b""
            self._links[link] = await self._stack.enter_async_context(proxy)
            self._apply()
        tls = address.tls and replace(address.tls, server_name=address.tls.server_name or address.host)
        return replace(address, host=listen, port=self._links[link].port, tls=tls)

    def touches(self, fault: Fault) -> list[Proxy]:
        return [proxy for link, proxy in self._links.items() if _between(fault, *link)]

    def impose(self, fault: Fault) -> int:
        """Start a partition, delay or reset. Returns the number of connections that it broke."""
        self._in_force.append(fault)
        self._apply()
        return sum(proxy.reset() for proxy in self.touches(fault)) if fault.kind == "reset" else 0

    def lift(self, fault: Fault) -> None:
        self._in_force.remove(fault)
        self._apply()

    def cut(self) -> None:
        """End every connection, with whatever is still on its way."""
        for proxy in self._links.values():
            proxy.reset()

    def drop(self, target: str, process: str, port: int, dropped: Callable[[], object]) -> bool:
        """Lose the target's next answer on the connection that `process` knows by `port`."""
        if process != target:
            links = (proxy for link, proxy in self._links.items() if _targets(*link) == (process, target))
            return any(proxy.drop_answer(port, dropped) for proxy in links)
        if (CLIENT, target) in self._links:
            return self._links[CLIENT, target].drop_answer(port, dropped, asked=True)
        return self._links[target, "broker"].drop_request(port, dropped)  # a service answers by MQTT

    def warnings(self) -> list[str]:
        """A proxy's timers are coarse, and share the machine."""
        proxies = self._links.values()
        delayed = sum(proxy.delayed for proxy in proxies)
        asked_s = max(self._setting.rtt_s, self._setting.local_rtt_s)
        if not delayed or not asked_s or self._breakable:
            return []
        extra_s = 2 * sum(proxy.late_s for proxy in proxies) / delayed
        if extra_s < max(asked_s / 4, 0.001):
            return []
        return [f"the proxy added {1000 * extra_s:.1f} ms more to each round trip than was asked"]

    def _rtt_s(self, source: str, site: str) -> float:
        if source == CLIENT:
            return 0
        # A coordinator sits beside its log; a service, a relay or a bystander beside its store.
        local = site == "log" if source.startswith("coordinator") else site not in ("broker", LOCKS)
        return self._setting.local_rtt_s if local else self._setting.rtt_s

    def _apply(self) -> None:
        for link, proxy in self._links.items():
            faults = [fault for fault in self._in_force if _between(fault, *link)]
            proxy.delay_s = (self._rtt_s(*link) + sum(fault.by_s or 0 for fault in faults)) / 2
            proxy.resetting = any(fault.kind == "reset" for fault in faults)
            proxy.hold(any(fault.kind == "partition" for fault in faults))


def _targets(*ends: str) -> tuple[str, ...]:
    return tuple("redis" if end == LOCKS else end for end in ends)


def _between(fault: Fault, *ends: str) -> bool:
    ends = _targets(*ends)
    return fault.target in ends and fault.other_end in (None, *ends)
