"""One conversation in a Memory, with what it is found by, and its saved form."""

from dataclasses import dataclass, field
from typing import Any

from ctxbudget_client._step import state
from ctxbudget_client._step.conversation import Conversation
from ctxbudget_client._step.shortcut import Fingerprint
from ctxbudget_client._step.state import from_text, to_text
from ctxbudget_client.v1 import budget_pb2 as pb

_DIGESTS_SAVED = 8
_BYTES_PER_DIGEST = 120  # with its places in a list and a table

# A host and model, a number of messages, and the digest of the last of those.
Key = tuple[bytes, int, bytes]


@dataclass(kw_only=True, eq=False)
class Slot:
    conversation: Conversation
    named: bool
    # The last whole history, as in its Fingerprint. After a restart only its last digests are here.
    target: bytes = b""
    settings: bytes = b""
    count: int = 0  # of the messages after the leading system ones
    digests: list[bytes] = field(default_factory=list)
    # In their place, until its first request since a Memory of version 1; see version_1.py.
    old_beginnings: list[tuple[int, bytes]] = field(default_factory=list)
    chained: bool = False  # since then, the history has grown at the provider
    stored_conversation: str = ""
    steps: int = 0
    changed: bool = False  # the messages of one of its requests were
    calls_under_way: int = 0
    size: int = 0  # when it was last measured

    def places(self) -> list[Key]:
        """Where a request that continues it may have left off: at its last message, or before."""
        if self.named:
            return []
        last_two = enumerate(reversed(self.digests[-2:]))
        return [(self.target, self.count - back, digest) for back, digest in last_two]

    def is_continued_by(self, request: Fingerprint, shared: int) -> bool:
        """Whether the request goes on from the first `shared` messages of the last one."""
        if self.calls_under_way or (self.chained and not self.conversation.awaits_history):
            return False
        first = self.count - len(self.digests)
        if request.digests[first:shared] != self.digests[: shared - first]:
            return False
        if len(request.digests) > self.count:
            # Its settings may differ, and a reminder at the end of the last request may be gone.
            return True
        # It is a retry, unless it is a twin that may go on to follow a response of its own.
        is_the_same = shared == self.count and request.settings == self.settings
        return is_the_same and not self.conversation.answer_is_stored()

    def measure(self) -> int:
        shortcut = self.conversation.shortcut
        size = sum(map(len, self.conversation.state.views.values()))
        return size + (shortcut.size if shortcut else 0) + _BYTES_PER_DIGEST * len(self.digests)

    def as_json(self) -> dict[str, Any]:
        return {
            "session": self.conversation.state.as_json(),
            "named": self.named,
            "chained": self.chained,
            "stored_conversation": self.stored_conversation,
            "target": to_text(self.target),
            "settings": to_text(self.settings),
            "count": self.count,
            "digests": [to_text(digest) for digest in self.digests[-_DIGESTS_SAVED:]],
            "old_beginnings": [[count, to_text(digest)] for count, digest in self.old_beginnings],
            "steps": self.steps,
            "changed": self.changed,
        }


def slot_from_json(saved: Any) -> Slot:
    """Raises ValueError, KeyError or TypeError for what `as_json` did not write."""
    slot = read_common_fields(saved)
    slot.target, slot.settings = from_text(saved["target"]), from_text(saved["settings"])
    slot.count, slot.digests = int(saved["count"]), [from_text(each) for each in saved["digests"]]
    slot.old_beginnings = [(int(count), from_text(each)) for count, each in saved["old_beginnings"]]
    slot.steps, slot.changed = int(saved["steps"]), bool(saved["changed"])
    return slot


def read_common_fields(saved: object) -> Slot:
    """Those that both versions have."""
    match saved:
        case {
            "session": session,
            "named": bool(named),
            "chained": bool(chained),
            "stored_conversation": str(stored),
        }:
            naming = pb.NAMING_UNSPECIFIED if named else pb.NAMING_MADE_UP
            conversation = Conversation(state.from_json(session), naming)
            return Slot(
                conversation=conversation, named=named, chained=chained, stored_conversation=stored
            )
    raise ValueError
