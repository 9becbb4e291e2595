"""Libraries that people already use, behind the Coordinator interface. They need the `peers` extra."""
