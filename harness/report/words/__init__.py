"""One wording for each kind of value."""
