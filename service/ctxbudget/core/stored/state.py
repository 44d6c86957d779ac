"""What is remembered between calls.

There is one `Session` for each line of history, and one `TenantModelState` for each model that a
tenant uses. A session holds what it knows of counts (anchors, calibrations, a suspect) and of each
host's limits (`HostEvidence`). The tenant's record holds the votes that sessions cast on both.

These structs are stored as arrays, so a new field goes at the end and has a default. Any other
change needs a new `VERSION`, and a conversion from the old one, as in `version_1`.
Every collection is capped where it is written, so a record's size is O(1).
"""

from enum import IntEnum
from typing import ClassVar, NamedTuple
from zlib import crc32

from msgspec import Struct


class Source(IntEnum):
    ESTIMATED = 1
    CALIBRATED = 2
    ANCHORED = 3


class Rejection(IntEnum):
    NONE = 0
    NO_ANCHOR = 1
    MODEL_CHANGED = 2
    GENERATION_CHANGED = 3
    ESTIMATE_SHRANK = 4
    ESTIMATOR_CHANGED = 5
    STORE_UNAVAILABLE = 6
    NOT_ASSISTANT = 7
    USAGE_MISSING = 8
    EMPTY_ESTIMATE = 9
    CUMULATIVE_USAGE = 10
    SUPERSEDED = 11
    IMPLAUSIBLE = 12


class AnchorKey(NamedTuple):
    """Local estimates are comparable only under one key."""

    model: str
    generation: int
    estimator: str


class Observation(NamedTuple):
    """One request, as we priced it and as the provider counted it."""

    local: int
    reported: int


class TicketOrder(NamedTuple):
    """Sorts tickets. The version comes first so that skewed clocks matter little."""

    version: int
    issued_ns: int


class Record(Struct, frozen=True, array_like=True):
    pass


class Anchor(Record, frozen=True):
    key: AnchorKey
    point: Observation
    order: TicketOrder
    # Where the reports last grew with the prompt; small steps add up against it.
    moving: Observation
    unseen: int
    # The local estimate that this generation's compaction left; 0 if none was seen.
    compacted_to: int
    approximated: int = 0  # as in `Totals`


class Calibration(Record, frozen=True):
    """How a provider's counts relate to ours. It outlives the anchors that taught it."""

    model: str
    estimator: str
    # Sums over recent growth, the starting guess included.
    grown_local: float
    grown_reported: float
    missed: float
    # The smallest recent prompt, where an error in the ratio distorts the hidden part least.
    origin: Observation
    steps: int
    # The provider's tokens for each approximated one (see `Totals`); 0 until some were seen.
    approximated_ratio: float = 0.0


class Suspect(Record, frozen=True):
    """An implausible report, kept so that a later one can confirm it."""

    key: AnchorKey
    point: Observation
    low: bool
    # It is high, but no higher than the new content could make it.
    explained: bool = False
    approximated: int = 0  # as in `Totals`
    # It is low, and about the size of the last step alone.
    partial: bool = False


class Refusal(Record, frozen=True):
    """The last overflow, until a later request succeeds."""

    key: AnchorKey
    declared_window: int
    local: int
    order: TicketOrder
    blames_input: bool
    input_tokens: int | None
    output_tokens: int | None
    host: str = ""
    # The input's size is still unknown, so the next request asks for no more output than this.
    cautious_output: int | None = None


class LimitKind(IntEnum):
    WINDOW = 1
    OUTPUT = 2
    TRUNCATION = 3
    INPUT = 4
    BODY_BYTES = 5
    IMAGES = 6
    SUMMARY_INPUT = 7
    RATE_TIER = 8  # what one key may send in one request, whatever the model takes


class Basis(IntEnum):
    STATED = 1
    OBSERVED = 2
    GUESSED = 3


class Reading(IntEnum):
    """Where a host puts cached tokens in its usage."""

    AS_DOCUMENTED = 1
    BESIDE = 2  # beside a count that should include them
    TWICE = 3  # inside the count, and added to it as well
    LEFT_OUT = 4  # nowhere: only the part that was not cached is reported


class HostKey(NamedTuple):
    """Limits hold only under one key."""

    model: str
    host: str
    declared_window: int


class Sizes(NamedTuple):
    """A request in each dimension that can have a limit. 0 stands for unknown."""

    input: int = 0  # by a count that was believed, as are the next two
    total: int = 0
    output: int = 0
    body_bytes: int = 0
    images: int = 0
    # The input and the output that was asked for. It is known even without usage, by our own count.
    requested: int = 0


class Limit(Record, frozen=True):
    kind: LimitKind
    basis: Basis
    value: int
    refused: int  # the smallest request that was refused; 0 if its size is unknown
    learned_ns: int
    refusals: int = 1
    # For a guess: the refusals since the last accepted call, and the accepted calls since those.
    streak: int = 0
    calls_accepted: int = 0


class LastRequest(NamedTuple):
    """The latest request that had usage, believed or not."""

    generation: int
    local: int
    reported: int
    output: int


class LowCount(NamedTuple):
    """A count that was doubted as too low, beside our prediction of it."""

    reported: int
    predicted: int


class Trial(Record, frozen=True):
    """The test of whether refusals with no known cause are about size; see `trials`."""

    earlier_guess: Limit | None
    failed_ns: int = 0  # 0 while it is under way


class HostEvidence(Record, frozen=True):
    """What one session has seen of one model on one host."""

    key: HostKey
    updated_ns: int = 0
    accepted: Sizes = Sizes()  # the largest so far in each dimension
    limits: tuple[Limit, ...] = ()
    # Other sessions' limits that this one has had a larger request accepted under.
    outgrown: tuple[tuple[LimitKind, int], ...] = ()
    # Refusals since the last accepted call that were too doubtful to act on.
    strikes: int = 0
    # Responses in a row that stopped for length far too early, and the first one's sizes.
    short_stops: int = 0
    short_stop: Sizes | None = None
    reading: Reading | None = None
    last: LastRequest | None = None
    low_count: LowCount | None = None  # the latest
    reading_format: int = 0  # of the reports that `reading` is for; 0 for bare counts
    trial: Trial | None = None


class SharedLimit(Record, frozen=True):
    key: HostKey
    limit: Limit
    witnesses: tuple[bytes, ...]  # the digests of sessions that met it
    opening: int = 0  # of the first one's conversation, as in `Ticket`


class SharedReading(Record, frozen=True):
    host: str
    reading: Reading
    witnesses: tuple[bytes, ...]
    opening: int = 0  # as in `SharedLimit`
    format: int = 0  # as in `HostEvidence`


class Culprit(IntEnum):
    MEDIA = 1
    TEXT = 2
    THINKING = 3


class PartRefusal(Record, frozen=True):
    """The last request was refused for one thing in it. This stands until the prompt shrinks."""

    key: AnchorKey
    culprit: Culprit
    issued_ns: int
    local: int
    body_bytes: int
    message_index: int | None
    limit: int | None  # in bytes or characters


class Chain(Record, frozen=True):
    """The history that the provider holds after its last response, as a pricing state."""

    key: AnchorKey
    order: TicketOrder
    pricing_state: bytes
    # The `chain_name` of what its request chained to, and of the response; 0 where unknown.
    names: tuple[int, int] = (0, 0)


def chain_name(provider_id: str) -> int:
    """Tells one response or conversation from another, without keeping the provider's id."""
    return crc32(provider_id.encode(errors="replace"))


class Session(Record, frozen=True):
    VERSION: ClassVar[int] = 2

    version: int = 0
    anchors: tuple[Anchor, ...] = ()  # newest first, as are the other tuples
    calibrations: tuple[Calibration, ...] = ()
    suspect: Suspect | None = None
    refusal: Refusal | None = None
    chain: Chain | None = None
    receipts: bytes = b""
    hosts: tuple[HostEvidence, ...] = ()
    part_refusal: PartRefusal | None = None
    reports_without_usage: int = 0  # in a row

    def anchor(self, model: str, generation: int) -> Anchor | None:
        for anchor in self.anchors:
            if anchor.key.generation == generation and anchor.key.model == model:
                return anchor
        return None

    def calibration(self, key: AnchorKey) -> Calibration | None:
        for calibration in self.calibrations:
            if calibration.model == key.model and calibration.estimator == key.estimator:
                return calibration
        return None


class Sample(Record, frozen=True):
    """One session's vote in its tenant's calibration."""

    session: bytes
    estimator: str
    ratio: float
    hidden: int


class Preamble(Record, frozen=True):
    host: str
    estimator: str
    has_tools: bool
    votes: tuple[int, ...]  # the provider's count less ours, for recent sessions' first requests


class TenantModelState(Record, frozen=True):
    """What one tenant's sessions have learned of one model."""

    VERSION: ClassVar[int] = 2

    samples: tuple[Sample, ...] = ()
    # Sessions cannot be enumerated, so they drop their own older limits when they see this.
    reset_ns: int = 0
    limits: tuple[SharedLimit, ...] = ()
    readings: tuple[SharedReading, ...] = ()
    preambles: tuple[Preamble, ...] = ()
