"""An in-memory MQTT broker, and what takes the place of its client under the real `Bus`.

It acknowledges every publication, whatever then becomes of it, and keeps no order and no session.
"""

import asyncio
from types import SimpleNamespace

from aiomqtt import MqttError

BROKER = "broker"


class Broker:
    def __init__(self, network):
        self.network = network
        self.up = True
        self.clients = []
        self._crashes = 0

    def crash(self):
        self.up = False
        self._crashes += 1
        for client in list(self.clients):
            client.close()

    def restart(self):
        self.up = True

    def publish(self, sender, topic, payload):
        publication = SimpleNamespace(topic=SimpleNamespace(value=topic), payload=payload.encode())
        for delay_s in self.network.carry("message", sender, BROKER):
            self.network.clock.after(delay_s, self._route, self._crashes, publication)

    def _route(self, crashes, publication):
        for client in self.clients if crashes == self._crashes else ():
            if publication.topic.value in client.topics:
                client.loop.call_later(client.delay_s(), client.hear, publication)


class Client:
    local_port = 0

    def __init__(self, address, timeout_s):
        self.loop = asyncio.get_running_loop()
        self.topics = set()
        self._process = self.loop.process
        self._broker = self._process.servers[BROKER]
        self._heard = asyncio.Queue()

    async def __aenter__(self):
        await asyncio.sleep(self.delay_s())
        if not self._broker.up:
            raise MqttError("cannot connect")
        self._broker.clients.append(self)
        self._process.links.append(self)
        return self

    async def __aexit__(self, *_):
        self.close()

    async def publications(self):
        while publication := await self._heard.get():
            yield publication
        raise MqttError("the broker ended the connection")

    async def subscribe(self, topics):
        self.topics = {topic for topic, _ in topics}

    async def publish(self, topic, payload, qos):
        if self not in self._broker.clients:
            raise MqttError("not connected")
        self._broker.publish(self._process.name, topic, payload)
        if qos:
            await asyncio.sleep(self.delay_s())

    def hear(self, publication):
        self._heard.put_nowait(publication)

    def close(self):
        if self in self._broker.clients:
            self._broker.clients.remove(self)
            self.hear(None)

    def delay_s(self):
        return self._broker.network.delay_s(self._process.name, BROKER)
