"""Real faults: signals, sockets, and when they strike."""
