"""Opening and joining run folders, where anything missing or damaged is bad input."""
