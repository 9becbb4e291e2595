"""Recorded traffic: a CSV file of operations, or of their items. docs/replay.md describes it."""
