"""PostgreSQL's dialect and errors end here."""
