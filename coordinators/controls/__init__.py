"""Protocols that are broken on purpose. The audit must catch them all."""
