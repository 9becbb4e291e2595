"""Sagas: one pure machine and one inbox rule, shared by every form."""
