"""Starting child processes, signalling them, and leaving none behind."""
