"""A session name from the headers in which agents name their conversations.

Theory of operation

The service takes a name as proof that two histories are one conversation, and then lets a summary
of one serve the other. An agent's header alone is no such proof. Its side calls, such as for a
title, carry the same id, and two users may both call their session "1". So:

1. An id counts only if it looks drawn at random.
2. The name also depends on the caller's credentials and labels, so no user can enter another's.
3. It also depends on how the history opens, and on whether it has tools, so each line of history
   under one id has a name of its own. Every replica works out the same one.
4. A history whose front has fallen off opens anew at each step. It keeps its name for as long as it
   holds the last messages that were sent under that name.

A request that gets no name here is found by its history, as any other is.
"""

import re
from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256

import httpx2

Namer = Callable[[Sequence[bytes], bool], str]

# The first that a request has is used: Claude Code's, Codex's two, and those of opencode and pi.
_ID_HEADERS = (
    "x-claude-code-session-id",
    "thread-id",
    "session-id",
    "x-session-id",
    "x-session-affinity",
)
_WHO_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-claude-code-agent-id")
_PLAIN = re.compile(r"[\w.:-]{1,200}", re.ASCII)
# A UUID, or a long run of letters and digits with some of each.
_RANDOM = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-z]*[0-9])(?=[0-9]*[a-z])[a-z0-9]{20}",
    re.IGNORECASE,
)
_LAST_MESSAGES = 3
_NAMES_KEPT = 4096


class Names:
    """One tenant's."""

    def __init__(self, *, one_user: bool) -> None:
        # One user's token may be renewed in the middle of a conversation.
        self._who_headers = ("x-claude-code-agent-id",) if one_user else _WHO_HEADERS
        self._by_ending: OrderedDict[tuple[bytes, ...], str] = OrderedDict()

    def namer(self, headers: httpx2.Headers) -> Namer | None:
        """It takes the digests of the messages after the system prompt, and if there are tools."""
        given = next((headers[name] for name in _ID_HEADERS if name in headers), "")
        if not (_PLAIN.fullmatch(given) and _RANDOM.search(given)):
            return None
        who = sorted(
            (name, value)
            for name, value in headers.multi_items()
            if name in self._who_headers or name.startswith("x-ctxbudget-label-")
        )
        return partial(self._name, given, repr(who))

    def _name(self, given: str, who: str, digests: Sequence[bytes], has_tools: bool) -> str:
        if not digests:
            return ""
        scope = sha256(repr((given, who, has_tools)).encode()).digest()
        name = self._continued(scope, digests)
        name = name or f"{given}.{sha256(scope + digests[0]).hexdigest()[:16]}"
        if len(digests) >= _LAST_MESSAGES:
            self._by_ending[(scope, *digests[-_LAST_MESSAGES:])] = name
            if len(self._by_ending) > _NAMES_KEPT:
                self._by_ending.popitem(last=False)
        return name

    def _continued(self, scope: bytes, digests: Sequence[bytes]) -> str:
        for end in range(len(digests), _LAST_MESSAGES - 1, -1):
            if name := self._by_ending.get((scope, *digests[end - _LAST_MESSAGES : end])):
                return name
        return ""
