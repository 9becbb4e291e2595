"""API stores, as a protocol sees them: calls that take effect at once, and whose answers get lost."""
