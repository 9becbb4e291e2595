"""A user's own service: its processes, its client, and the record of what it commits."""
