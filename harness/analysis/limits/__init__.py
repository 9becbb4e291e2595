"""What a search found: how far each design goes along one key."""
