"""Store engines. SQL dialects and driver errors end here."""
