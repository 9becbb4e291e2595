"""What do the record's words mean?"""

from harness.report.document import Cell, Section, points

_WORDS = {
    "Operation": "One client request: one run of a transaction across the stores.",
    "Trial": "One design at one setting, on fresh databases. Another at the same setting is a repeat.",
    "Success": "The share of operations committed, or rejected by a business rule. The rest failed.",
    "Reply": "The time from an operation's scheduled start to its answer. A failure counts as the timeout.",
    "p50, p95, p99": "The time within which 50%, 95% or 99% of the operations finished.",
    "Time locked": "The longest that an operation held locks in any one store, with its waits for others.",
    "In doubt": "Prepared, and holding its locks until it hears whether to commit.",
    "Half done": "Visible in one store, and not yet committed or undone in another. Also called exposed.",
    "Reads that saw half an operation": "A lower bound, since the stores are only sampled.",
    "Other work": "Ordinary transactions on one store, outside the protocol, that use the same rows.",
    "Time to heal": "From the end of a fault until the work that had begun is finished.",
    "Figures": (
        "Times, reads and long waits are of what began after warm-up; other counts and shares include it. "
        "Over repeats, a count is the total, a longest time is the worst, and any other figure is the mean, "
        "which for a time is geometric. Under a mean is its 95% interval, or after “repeats:” the lowest and "
        "highest repeat, where that interval is too wide to tell anything."
    ),
}
SECTION = Section("words", "Words", "Words", points("", [Cell(text, word) for word, text in _WORDS.items()]))
