"""The commands that a workload may send to Redis, and where their keys are.

Each key is given the scratch prefix, so a workload reaches nobody else's keys. A command that is not
listed has no key, finds its keys some other way, or blocks.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

DATA = "data:"  # parts a workload's keys from ours


class Shape(NamedTuple):
    effect: Literal["reads", "writes", "may write"]  # "may write": an answer of 0 or nil means no change
    last_key: int = 1  # from the first argument to this one; -1 is the last
    key_step: int = 1


_GROUPS = {
    Shape("reads", 0): "TIME",
    Shape("reads"): """
        GET GETRANGE STRLEN GETBIT BITCOUNT BITPOS TYPE TTL PTTL HGET HMGET HGETALL HKEYS HVALS HLEN
        HEXISTS HSTRLEN HSCAN LRANGE LINDEX LLEN LPOS SMEMBERS SISMEMBER SMISMEMBER SCARD SRANDMEMBER
        SSCAN ZSCORE ZMSCORE ZCARD ZCOUNT ZRANK ZREVRANK ZRANGE ZREVRANGE ZRANGEBYSCORE ZREVRANGEBYSCORE
        ZSCAN XLEN XRANGE XREVRANGE""",
    Shape("reads", -1): "MGET EXISTS SINTER SUNION SDIFF",
    Shape("writes"): """
        SETEX PSETEX SETRANGE SETBIT GETSET APPEND INCR INCRBY INCRBYFLOAT DECR DECRBY HSET HMSET HINCRBY
        HINCRBYFLOAT LPUSH RPUSH LSET LINSERT LTRIM ZADD ZINCRBY ZPOPMIN ZPOPMAX XADD""",
    Shape("writes", 2): "RENAME",
    Shape("writes", -1): "SINTERSTORE SUNIONSTORE SDIFFSTORE",
    Shape("writes", -1, 2): "MSET",
    Shape("may write"): """
        SET SETNX GETDEL EXPIRE PEXPIRE EXPIREAT PEXPIREAT PERSIST HSETNX HDEL LPOP RPOP LREM SADD SREM
        SPOP ZREM ZREMRANGEBYRANK ZREMRANGEBYSCORE XDEL XTRIM""",
    Shape("may write", 2): "RENAMENX SMOVE LMOVE RPOPLPUSH",
    Shape("may write", -1): "DEL UNLINK",
    Shape("may write", -1, 2): "MSETNX",
}
COMMANDS: Mapping[str, Shape] = {name: shape for shape, names in _GROUPS.items() for name in names.split()}
