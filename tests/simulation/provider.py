"""An in-memory API store, and what takes the place of HTTP under the real `HttpApi`."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import ClientConnectorError

from coordinators.model import Verb
from coordinators.stores import codec
from coordinators.stores.api.client import KEY_REUSED
from tests.simulation.workload import CARD, NO_ACCOUNT


class Provider:
    """A key gets one answer for ever. Its statements are the words of `workload`, and not SQL."""

    def __init__(self, network, transactions):
        self.up = True
        self.error = None  # a status that it gives to every call, for now
        self.takings = 0
        self.witnesses = []
        self.mismatched = set()  # the operations that sent one key with two sets of values, used or not
        self._network = network
        self._transactions = transactions
        self._answers = {}  # by key: the parameters of its first call, and the answer

    def crash(self):
        self.up = False

    def restart(self):
        self.up = True

    def serve(self, caller, path, body, headers, hear):
        if not self.up:
            return
        # After a 429 nothing has happened. After a 500 the call may have taken effect.
        if self.error is None or (self.error == 500 and self._network.dice.random() < 0.5):
            answer = self._answer(path, codec.loads(body), headers)
        if self.error:
            answer = self.error, {"reason": "try again"}
        self._network.note(CARD, (caller, f"{headers['Idempotency-Key']}: {answer[0]}"))
        for delay_s in self._network.carry("reply", caller, CARD):
            self._network.clock.after(delay_s, hear, answer)

    def _answer(self, path, params, headers):
        key = headers["Idempotency-Key"]
        _, name, verb = path.split("/")
        steps = self._transactions[int(headers["Indoubt-Transaction"])].all_steps
        step = next(step for step in steps if step.name == name)
        if key not in self._answers:
            self._answers[key] = params, self._carry_out(step, Verb(verb), params)
        first, answer = self._answers[key]
        if params != first:
            self.mismatched.add(params["op_id"])
        (statement,) = step.action(Verb(verb)).statements
        if any(params.get(used) != first.get(used) for used in statement.names):  # as the real one does
            return 400, {"error": KEY_REUSED, "reason": "this key was first sent with other values"}
        return answer

    def _carry_out(self, step, verb, params):
        (statement,) = step.action(verb).statements
        if missing := set(statement.names) - params.keys():
            return 400, {"reason": f"no parameter is named {missing}"}
        if any(params[name] == NO_ACCOUNT for name in statement.names):
            return 422, {"reason": "declined"}
        word = statement.texts[0].strip()
        self.takings += {"take": params["amount"], "refund": -params["amount"]}.get(word, 0)
        self.witnesses.append(
            {"op_id": params["op_id"], "kind": params["kind"], "step": step.index, "verb": str(verb)}
        )
        return 200, {"ticket": params["op_id"]} if word == "issue" else {}


class HttpSession:
    def __init__(self, url, **options):
        """Every call goes to the one provider."""

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        """There is nothing to close."""

    @asynccontextmanager
    async def post(self, path, data, headers):
        process, answers = asyncio.get_running_loop().process, asyncio.Queue()
        network, provider = process.network, process.servers[CARD]
        if not provider.up:
            raise ClientConnectorError(None, ConnectionRefusedError())
        for delay_s in network.carry("request", process.name, CARD):
            network.clock.after(
                delay_s, provider.serve, process.name, path, data, headers, answers.put_nowait
            )
        status, body = await answers.get()

        async def json(**options):
            return dict(body)

        yield SimpleNamespace(status=status, headers={}, json=json)
