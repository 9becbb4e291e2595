"""The servers of a run: started here, or the user's own, reached by URL."""

from harness.engines.launch import open_servers
from harness.engines.options import ServerOptions
from harness.engines.server import Server
from harness.engines.table import ROLES

__all__ = ["ROLES", "Server", "ServerOptions", "open_servers"]
