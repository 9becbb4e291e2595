"""The servers of a run: started here, or the user's own, reached by URL."""

from harness.servers.kinds import ROLES
from harness.servers.launch import open_servers
from harness.servers.options import ServerOptions
from harness.servers.server import Server

__all__ = ["ROLES", "Server", "ServerOptions", "open_servers"]
