"""Finishing what a crash left on the user's servers."""
