"""Recorded traffic: a CSV file with a row for each operation. docs/replay.md describes it."""
