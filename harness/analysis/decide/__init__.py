"""From a study to its conclusion. Everything here is a value; the report puts it into words."""
