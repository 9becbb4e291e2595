"""What every protocol's processes share: their settings, leases and pruning."""
