"""What pruning asks of each store before it forgets anything."""

from typing import NamedTuple


class Census(NamedTuple):
    oldest_ms: int  # of the unfinished work before the cutoff, or the cutoff
    inbox_rows: int  # from the watermark to the cutoff: another pruner may be deleting older ones
    pruned_ms: int
