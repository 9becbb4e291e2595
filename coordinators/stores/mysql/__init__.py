"""MySQL's dialect and errors end here."""
