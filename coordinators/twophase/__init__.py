"""Two-phase commit: coordinator, decision log and recovery."""
