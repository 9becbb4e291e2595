"""decision.md: the short record to hand in."""
