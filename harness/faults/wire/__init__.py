"""Watching database connections: which transactions they carry, and holding one at a point."""
