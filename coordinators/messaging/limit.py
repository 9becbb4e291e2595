"""The broker's limit on a packet. No resend can deliver a message that is over it."""

from collections.abc import Sequence
from dataclasses import dataclass

from coordinators.model import Operation, Transaction
from coordinators.stores import codec
from coordinators.stores.message import Message
from coordinators.unable import Unable

MQTT_MOST = 268_435_455


@dataclass(frozen=True)
class PacketLimit:
    bytes: int = MQTT_MOST
    transactions: Sequence[Transaction] = ()
    stores: Sequence[str] = ()  # those that this process serves, if any

    def exceeded(self, message: Message, size: int) -> Unable:
        values = dict(message.returned)
        if packed := message.payload.get("operation"):
            state = message.payload.get("state")
            for columns in (packed[2], *(state[1] if state else message.payload.get("returned", ()))):
                values = {**columns, **values}
        largest = max(values, key=lambda name: len(codec.dumps(values[name])), default="")
        return Unable(
            f"step {self._step(message)}: its {message.type} message needs {size:,} bytes, and the broker"
            f" takes at most {self.bytes:,}. A message carries parameters and returned columns"
            f"{f', of which :{largest} is the largest' if largest else ''}. Pass less between steps, such as"
            " a key in place of the value, or raise the broker's limit (in Mosquitto, max_packet_size"
            " and message_size_limit)"
        )

    def _step(self, message: Message) -> str:
        """The step that the message asks for, or whose result it is."""
        payload = message.payload
        if "operation" in payload:
            transaction = Operation.unpack(payload["operation"], self.transactions).transaction
            index = payload["step"] if "step" in payload else payload["state"][0][0]
            return f'"{transaction.all_steps[index].name}"'
        index = payload["result"][0]  # a reply does not say which transaction it belongs to
        steps = (step for each in self.transactions for step in each.steps if step.index == index)
        return " or ".join(
            dict.fromkeys(f'"{step.name}"' for step in steps if not self.stores or step.store in self.stores)
        )
