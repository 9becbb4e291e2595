"""Messages from an outbox, through a relay and MQTT, to their consumer."""
