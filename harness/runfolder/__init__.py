"""The saved format: typed records, and reading and writing them."""
