"""From a scenario file to resolved settings."""
