"""One wording for each kind of value. Numbers and lists are written by analysis/wording.py."""
