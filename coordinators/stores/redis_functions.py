"""Users' Python steps, saved in workloads and run folders, import `Session` from here."""

from coordinators.stores.redis.functions import FunctionCalls as Session

__all__ = ["Session"]
