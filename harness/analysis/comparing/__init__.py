"""Whether a new run is worse than an earlier one, its base."""
