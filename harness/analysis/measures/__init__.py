"""The times and figures of one trial."""
