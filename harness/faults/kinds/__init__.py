"""The kinds of fault. Each is a `FaultType`, and a line in `harness.faults.table`."""
