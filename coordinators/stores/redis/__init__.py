"""Redis as a store: Lua scripts stand in for transactions."""
