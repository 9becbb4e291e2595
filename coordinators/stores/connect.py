"""One `Address`, in the words of each driver."""

from coordinators.stores.mysql.options import mysql_options
from coordinators.stores.postgres.options import postgres_options
from coordinators.stores.tls import tls_context

__all__ = ["mysql_options", "postgres_options", "tls_context"]
