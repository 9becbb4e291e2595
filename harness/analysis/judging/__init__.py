"""Across trials: objectives, differences between protocols, and the recommendation."""
