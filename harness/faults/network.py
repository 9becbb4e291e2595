"""The links between one deployment's processes, each through its own proxy when a scenario needs that."""

import math
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from coordinators.engines import LOCK_SERVER
from coordinators.model import Address
from coordinators.runtime.spec import LOCKS, LOG
from harness.errors import RunError
from harness.faults.proxy import Proxy
from harness.load.job import NOBODY_THERE
from harness.scenario.model import REPLICA, Fault, Setting
from workloads.model import OutsideStore

CLIENT = "client"
API = "api"  # the role of an API store's process


@dataclass(frozen=True, eq=False)
class Damage:
    """What a fault does to the links that it touches, besides adding its delay."""

    fault: Fault
    holds: bool
    resets: bool


class Network:
    def __init__(self, setting: Setting, stack: AsyncExitStack, breakable: bool) -> None:
        self._setting = setting
        self._stack = stack
        self._breakable = breakable
        self._links: dict[tuple[str, str], Proxy] = {}
        self._in_force: list[Damage] = []

    async def route(self, source: str, site: str, address: Address, listen: str = "127.0.0.1") -> Address:
        """Where `source` must connect to reach `address`, which is at `site`."""
        link = source, site
        if not self._breakable and not rtt_s(self._setting, *link):
            return address
        if link not in self._links:
            proxy = Proxy(address.host, address.port, listen)
            proxy.refusal = NOBODY_THERE if source == CLIENT else b""
            self._links[link] = await self._stack.enter_async_context(proxy)
            self._apply()
        tls = address.tls and replace(address.tls, server_name=address.tls.server_name or address.host)
        return replace(address, host=listen, port=self._links[link].port, tls=tls)

    async def route_outside(self, source: str, store: OutsideStore, address: Address) -> Address:
        """Such a link always has a proxy, which shows whether it is used. A fixed port has one for all."""
        link = "coordinator" if store.port else source, store.server
        if link not in self._links:
            proxy = Proxy(address.host, address.port, listen_port=store.port)
            try:
                self._links[link] = await self._stack.enter_async_context(proxy)
            except OSError:
                cause = f"port {store.port} is in use, or is not allowed"
                raise RunError(f"store.{store.name}.port: {cause}") from None
            self._apply()
        return replace(address, port=self._links[link].port)

    def connections(self, server: str) -> int:
        """How many have been made to an outside store's server."""
        return sum(proxy.accepted for (_, site), proxy in self._links.items() if site == server)

    def origin(self, server: str, port: int) -> tuple[str, int] | None:
        """Returns whose link a connection is on, and its port there. The server knows it by `port`."""
        for (source, site), proxy in self._links.items():
            if site == server and (own := proxy.client_port(port)):
                return source, own
        return None

    def add_standby(self, server: str, link: Proxy) -> None:
        self._links[REPLICA + server, server] = link
        self._apply()

    @property
    def to_standbys(self) -> list[str]:
        """Those links, as targets."""
        return [source for source, _ in self._links if source.startswith(REPLICA)]

    def touches(self, fault: Fault) -> list[Proxy]:
        return [proxy for link, proxy in self._links.items() if _between(fault, *link)]

    def impose(self, damage: Damage) -> int:
        """Returns the number of connections that it broke."""
        self._in_force.append(damage)
        self._apply()
        return sum(proxy.reset() for proxy in self.touches(damage.fault)) if damage.resets else 0

    def lift(self, damage: Damage) -> None:
        self._in_force.remove(damage)
        self._apply()

    def cut(self) -> None:
        """End every connection but a standby's, with whatever is still on its way."""
        for (source, _), proxy in self._links.items():
            if not source.startswith(REPLICA):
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
        asked_s = max((rtt_s(self._setting, *link) for link in self._links), default=0)
        if not delayed or not asked_s or self._breakable:
            return []
        extra_s = 2 * sum(proxy.late_s for proxy in proxies) / delayed
        if extra_s < max(asked_s / 4, 0.001):
            return []
        low_ms = 2 ** int(math.log2(1000 * extra_s))  # a range, so that trials that are alike share a warning
        return [f"The proxy added {low_ms} to {2 * low_ms} ms more to each round trip than was asked."]

    def _apply(self) -> None:
        for link, proxy in self._links.items():
            damage = [each for each in self._in_force if _between(each.fault, *link)]
            proxy.delay_s = (rtt_s(self._setting, *link) + sum(each.fault.by_s or 0 for each in damage)) / 2
            proxy.resetting = any(each.resets for each in damage)
            proxy.hold(any(each.holds for each in damage))


def rtt_s(setting: Setting, source: str, site: str) -> float:
    """A coordinator sits beside its log. A service, a relay or a bystander sits beside its store."""
    role, _, store = source.partition(":")
    own = {name: server.rtt_s for name, server in setting.servers.items() if server.rtt_s is not None}
    if source.startswith(REPLICA):  # a standby is as far from its primary as the coordinator is
        return rtt_s(setting, "coordinator", site)
    if role in (CLIENT, API):
        return 0
    if site.startswith(f"{API}:"):  # its latency is the whole round trip, whichever process calls
        return own.get(setting.server_of(site.partition(":")[2]), 0)
    if site == LOG:
        return own.get(LOG, setting.local_rtt_s)
    if role not in ("coordinator", "process") and site not in ("broker", LOCKS):
        return setting.local_rtt_s
    # A service is as far from the broker as its store's server is from the coordinator.
    ends = [*([setting.server_of(store)] if role == "service" else []), *_targets(site)]
    return max((own[end] for end in ends if end in own), default=setting.rtt_s)


def _targets(*ends: str) -> tuple[str, ...]:
    return tuple(LOCK_SERVER if end == LOCKS else end for end in ends)


def _between(fault: Fault, source: str, site: str) -> bool:
    if source == fault.target and source.startswith(f"{API}:"):  # its callers lose it; it keeps its database
        return fault.other_end == site
    ends = _targets(source, site)
    return fault.target in ends and fault.other_end in (None, *ends)
