"""Workload files, compiled into transactions that any protocol can run."""
