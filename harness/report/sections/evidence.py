"""The sections that are each a question and some tables. analysis/evidence.py has their columns."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.analysis.evidence import api_measures, cpu_measures, fault_measures
from harness.analysis.study import Study
from harness.report.document import Block, Section
from harness.report.sections.listing import Listing, ListingByPart


@dataclass(frozen=True)
class Question:
    anchor: str
    name: str  # in the contents
    title: str
    listings: Sequence[Listing | ListingByPart]

    def section(self, study: Study, *others: Block) -> Section:
        """Returns its tables for this study, followed by any other blocks."""
        settings = [*study.comparisons, *study.at_limits]
        tables = [table for listing in self.listings for table in listing.of(settings)]
        return Section(self.anchor, self.name, self.title, [*tables, *others])


MAIN_FIGURES = Listing(
    "comparison",
    "The main figures",
    "Goodput is the commits a second. A success is a commit, or a rejection by a business rule. "
    "Time to settle runs from an operation's scheduled start to the last store's final state.",
)

OUTAGE = Question(
    "outage",
    "Waits",
    "Who waited or failed, and for how long?",
    [
        Listing(
            "clients",
            "Clients",
            "A client who got no answer cannot tell whether the operation took effect, so sending it again "
            "may do it twice. Such a reply counts as the timeout or more. These figures are of the whole "
            "trial, and not only of a fault.",
            where_any=("heal", "waited", "aborted", "unanswered"),
        ),
        Listing(
            "bystanders",
            "Other work on the same rows",
            "Each is an ordinary transaction on one store, outside the protocol: a bystander.",
        ),
        ListingByPart(
            "recovery",
            "Recovery",
            "Fault",
            lambda trial: (fault.name for fault in trial.summary.faults if fault.fired is not None),
            fault_measures,
            "Down is how long the fault was held, and restart is until its target answered again. From then, "
            "repair is until the work that had begun was finished, and catch-up is until the clients who "
            "were waiting had also been served. Each is the worst time that the fault struck.",
        ),
    ],
)

LOST_WRITES = Question(
    "failover",
    "Lost writes",
    "What did the servers lose, and who noticed?",
    [
        Listing(
            "lost-writes",
            "Lost writes",
            "A lost write is a step that its store acknowledged and no longer has. An asynchronous standby, "
            "or a Redis that is killed, can lose one under any protocol. The next three count operations. "
            "Repaired: it ended consistent. Noticed: it was recorded for a person. Silent: nobody was told.",
            where_any=("server_crashes", "lost_writes", "repaired", "noticed", "silent"),
        )
    ],
)

PROVIDER_FIGURES = (
    "“Took effect” counts operations, by the provider's own record. At a card provider, those customers were "
    "charged, or had an amount authorised if the step was never confirmed."
)
PROVIDERS = Question(
    "providers",
    "Provider",
    "What happened at the outside provider?",
    [
        ListingByPart(
            "providers",
            "Calls, and what took effect",
            "Store",
            lambda trial: trial.summary.apis,
            api_measures,
            PROVIDER_FIGURES,
        )
    ],
)

LOCK = Question(
    "lock",
    "The lock",
    "What did the saga's lock cost?",
    [
        Listing(
            "lock",
            "The lock",
            "A wait runs until the lock is given or the operation gives up. Fairness is the share of holders "
            "who overtook no earlier waiter. Commands are those sent to Redis for each acquisition.",
        ),
        Listing(
            "lock-expiry",
            "When the lock expired",
            "A fenced step is one that a store refused for a stale token. A lock is taken again by an undo, "
            "a confirm or a step after the pivot that finds it gone.",
        ),
    ],
)

TIMINGS = Question(
    "timings",
    "Timings",
    "How long do operations take, and why?",
    [
        Listing(
            "waits",
            "What an operation waits for",
            "Round trips and fsyncs are those that a typical reply waits for, one after another. Time locked "
            "is the longest that an operation held its locks in any one store.",
        ),
        Listing(
            "retries",
            "Retries",
            "A retry follows a failure that may pass, such as a serialization failure. MySQL counts a "
            "deadlock as one. No server sees a deadlock across two stores, so only a lock timeout breaks it.",
        ),
    ],
)

READERS = Question(
    "readers",
    "Readers",
    "What do readers see?",
    [
        Listing(
            "readers",
            "Reads",
            "A reader looks at the stores in turn, so the share that saw half an operation is a lower bound. "
            "A step's read or refusal is possibly dirty if it overlapped a write that was later undone.",
            where_any=("reads", "dirty_reads", "dirty_refusals"),
        )
    ],
)

COSTS = Question(
    "costs",
    "Costs",
    "What does each cost to run?",
    [
        Listing(
            "costs",
            "Cost of an operation",
            "CPU is that of the protocol's processes and of the servers, with their work for bystanders. A "
            "figure is left out where a restart, a remote server or a missing privilege hid part of it, or "
            "where over a tenth of the operations went unanswered.",
        ),
        ListingByPart(
            "cpu",
            "CPU for an operation, by process",
            "Process",
            lambda trial: sorted({*trial.summary.cost.processes, *trial.summary.cost.cpu_ms_per_op}),
            cpu_measures,
            "locust, harness and bystander make and record the load. One that was killed has no figure.",
        ),
        Listing("parts", "What must be kept running"),
        Listing(
            "messaging",
            "Messages",
            "Relay lag is a message's wait in the outbox before its first sending. A dead letter is a "
            "command that expired.",
        ),
    ],
)
