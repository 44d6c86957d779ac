"""Which conversation an HTTP request belongs to.

Theory of operation

A request carries no id, but it carries its history, so it belongs to the conversation whose last
request it continues. While that request is with the provider the conversation is taken, so agents
that start alike get a session each. A request that continues none starts a new conversation, which
offers Fit the views of those that share most messages with it. Fit may then say that it is an
earlier session after all. None of this decides what a model is shown: the service opens a view
only for the history that it was made from.
"""

import json
import threading
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial

from ctxbudget_client._http import version_1
from ctxbudget_client._http.slot import Key, Slot, slot_from_json
from ctxbudget_client._step.conversation import Conversation
from ctxbudget_client._step.shortcut import Fingerprint
from ctxbudget_client._step.state import DAMAGED, VERSION, State, parse
from ctxbudget_client._wire.draft import Draft
from ctxbudget_client.v1 import budget_pb2 as pb

_RELATIVES = 3
# Conversations that are cheap to forget go first, while they take more than this share of the room.
# Were it none, a Memory full of finished agents would let no new one reach its second step.
_CHEAP_SHARE = 0.25

# A dict that is used as an ordered set.
_Slots = dict[Slot, None]

session_name: ContextVar[str] = ContextVar("ctxbudget_session", default="")


@contextmanager
def named_session(session_id: str) -> Iterator[None]:
    """Names the session of the model calls that an HTTP client makes inside the block.

        with named_session("agent-42"):
            agent.run(task)

    One name is one line of history: give a sub-agent its own, or "" to have it found as usual.
    It follows asyncio tasks, as any context variable does, and not new threads. The header
    `x-ctxbudget-session` does the same for one request, and wins.
    """
    token = session_name.set(session_id)
    try:
        yield
    finally:
        session_name.reset(token)


class Memory:
    """What HTTP clients remember of the conversations that pass through them.

    A Client makes one for each set of options. Make your own to set its bounds, or to carry it
    over a restart:

        memory = Memory(state=saved)
        http_client = client.http_client(memory=memory)
        ...
        saved = memory.save()

    Past `max_conversations` or `max_bytes`, it forgets one-off calls first, then conversations
    that never needed fitting, and then the longest idle. Threads may share a Memory. Raises
    ValueError for a `state` that `save` did not write, or a bound below 1.
    """

    def __init__(
        self,
        *,
        state: str | None = None,
        max_conversations: int = 1000,
        max_bytes: int = 64 * 2**20,
    ) -> None:
        if max_conversations < 1 or max_bytes < 1:
            raise ValueError("max_conversations and max_bytes must be at least 1")
        self._max_conversations, self._max_bytes = max_conversations, max_bytes
        self._lock = threading.Lock()
        self._size = 0
        # Each is least recent first. The last two hold only idle conversations.
        self._slots: _Slots = {}
        self._one_offs: _Slots = {}
        self._unchanged: _Slots = {}
        self._by_name: dict[str, Slot] = {}
        self._by_key: dict[Key, _Slots] = {}
        self._by_message: dict[bytes, Slot] = {}  # the latest to send each
        self._of_version_1: _Slots = {}
        for slot in _read_slots(state) if state else ():
            self._add(slot)
            self._settle(slot)

    def save(self) -> str:
        """JSON for `Memory(state=)`. Its summaries are sealed: only their histories open them."""
        with self._lock:
            slots = [slot.as_json() for slot in self._slots]
        return json.dumps({"version": VERSION, "conversations": slots}, separators=(",", ":"))

    @contextmanager
    def _visit(
        self, draft: Draft, request: Fingerprint | None, name: str
    ) -> Iterator[tuple[Conversation, Callable[[str], Conversation]]]:
        """Takes a request's conversation for one step. Gives it, and `Calls.resume` for it."""
        with self._lock:
            slot = self._by_name.get(name) if name else self._continued_by(draft, request)
            slot = slot or self._new_slot(request, name)
            self._remove(slot)
            if request is not None:
                slot.target, slot.settings = request.target, request.settings
                slot.count, slot.digests = len(request.digests), request.digests
            slot.chained, slot.stored_conversation = request is None, draft.stored_conversation
            slot.old_beginnings, slot.conversation.awaits_history = [], False
            slot.steps += 1
            slot.calls_under_way += 1
            self._add(slot)
        try:
            yield slot.conversation, partial(self._resume, slot)
        finally:
            with self._lock:
                slot.calls_under_way -= 1
                slot.conversation.relatives = []
                if slot in self._slots:
                    self._settle(slot)

    def _continued_by(self, draft: Draft, request: Fingerprint | None) -> Slot | None:
        latest_first = reversed(self._slots)
        if follows := draft.follows:
            return next((s for s in latest_first if follows in s.conversation.response_ids), None)
        if stored := draft.stored_conversation:
            return next((slot for slot in latest_first if slot.stored_conversation == stored), None)
        if request is None:
            return None
        for shared in range(len(request.digests), 0, -1):
            slots = self._by_key.get((request.target, shared, request.digests[shared - 1]), {})
            if found := [s for s in reversed(slots) if s.is_continued_by(request, shared)]:
                return max(found, key=lambda s: (s.settings == request.settings, -s.count))
        return self._saved_by_version_1(draft)

    def _saved_by_version_1(self, draft: Draft) -> Slot | None:
        if not self._of_version_1:
            return None
        beginnings = version_1.beginnings_of(draft.messages or ())
        best, longest = None, 0
        for slot in self._of_version_1:
            for count, _ in beginnings.intersection(slot.old_beginnings):
                if count >= longest:
                    best, longest = slot, count
        return best

    def _new_slot(self, request: Fingerprint | None, name: str) -> Slot:
        if name:
            conversation = Conversation(State(session_id=name))
        else:
            made_up = State(session_id=f"http-{uuid.uuid4().hex}")
            # Fit would take a twin for a retry, and give it the other's session.
            naming = pb.NAMING_MADE_UP if self._holds_twin_of(request) else pb.NAMING_PROPOSED
            conversation = Conversation(made_up, naming)
        digests = request.digests if request else []
        votes = Counter(self._by_message[each] for each in digests if each in self._by_message)
        best_first = [slot.conversation for slot, _ in votes.most_common(_RELATIVES)]
        conversation.relatives = best_first[::-1]
        return Slot(conversation=conversation, named=bool(name))

    def _holds_twin_of(self, request: Fingerprint | None) -> bool:
        if request is None or not request.digests:
            return False
        count = len(request.digests)
        slots = self._by_key.get((request.target, count, request.digests[-1]), {})
        return any(slot.count == count and slot.settings == request.settings for slot in slots)

    def _resume(self, slot: Slot, session_id: str) -> Conversation:
        """Makes a new conversation the session that Fit has found it to be."""
        with self._lock:
            slot.conversation.state.session_id = session_id
            for held in reversed(self._slots):
                is_free = not (held.named or held.calls_under_way)
                if is_free and held.conversation.state.session_id == session_id:
                    held.conversation.relatives = slot.conversation.relatives
                    slot.conversation, slot.changed = held.conversation, held.changed
                    slot.steps += held.steps
                    self._remove(held)
                    break
            return slot.conversation

    def _add(self, slot: Slot) -> None:
        self._slots[slot] = None
        self._size += slot.size
        if slot.named:
            self._by_name[slot.conversation.state.session_id] = slot
        if slot.old_beginnings:
            self._of_version_1[slot] = None
        for key in slot.places():
            self._by_key.setdefault(key, {})[slot] = None
        self._by_message.update(dict.fromkeys(slot.digests, slot))

    def _remove(self, slot: Slot) -> None:
        if slot not in self._slots:
            return
        self._size -= slot.size
        for slots in (self._slots, self._one_offs, self._unchanged, self._of_version_1):
            slots.pop(slot, None)
        if slot.named:
            self._by_name.pop(slot.conversation.state.session_id, None)
        for key in slot.places():
            del self._by_key[key][slot]
            if not self._by_key[key]:
                del self._by_key[key]
        for digest in slot.digests:
            if self._by_message.get(digest) is slot:
                del self._by_message[digest]

    def _settle(self, slot: Slot) -> None:
        """Measures a slot after a step, and forgets others until the bounds hold."""
        size, shortcut = slot.measure(), slot.conversation.shortcut
        self._size, slot.size = self._size + size - slot.size, size
        while len(self._slots) > 1 and (
            len(self._slots) > self._max_conversations or self._size > self._max_bytes
        ):
            self._remove(self._least_missed(other_than=slot))
        if shortcut and shortcut.entries:
            slot.changed = True
        if not (slot.changed or slot.calls_under_way):
            (self._one_offs if slot.steps == 1 else self._unchanged)[slot] = None

    def _least_missed(self, other_than: Slot) -> Slot:
        for cheap in (self._one_offs, self._unchanged):
            if len(cheap) > self._max_conversations * _CHEAP_SHARE:
                return next(iter(cheap))
        return next(slot for slot in self._slots if slot is not other_than)


def _read_slots(text: str) -> list[Slot]:
    saved = parse(text)
    read = version_1.slot_from_json if saved["version"] == 1 else slot_from_json
    try:
        return [read(each) for each in saved["conversations"]]
    except (ValueError, KeyError, TypeError):
        raise ValueError(DAMAGED) from None
