"""All that a client knows of fitting: a request that only adds messages gets the last body again.

Every other request goes to Fit, which holds the rules for when a summary still applies.
"""

from dataclasses import dataclass, replace
from hashlib import sha256
from typing import NamedTuple

from ctxbudget_client._options import Options
from ctxbudget_client._wire.draft import Draft
from ctxbudget_client._wire.messages import Message, count_leading

# An index into the harness's history, or a message that Fit wrote, without cache markers. By an
# index the harness's current copy is sent, with its markers wherever they are now.
Entry = int | Message


class Fingerprint(NamedTuple):
    """A request that holds its whole history, as digests."""

    target: bytes  # of the host and the model
    settings: bytes  # of those, the options, the other fields and the leading system messages
    leading: int  # how many of those messages there are
    digests: list[bytes]  # of each message after them

    @property
    def length(self) -> int:
        return self.leading + len(self.digests)

    def extends(self, earlier: "Fingerprint") -> bool:
        same_start = self.digests[: len(earlier.digests)] == earlier.digests
        return same_start and self.settings == earlier.settings


def fingerprint_of(draft: Draft, options: Options) -> Fingerprint | None:
    """None where the prompt is no array, or the provider keeps a part of it."""
    if draft.messages is None or not draft.is_whole_history:
        return None
    leading = count_leading(draft.messages)
    digests = [message.digest for message in draft.messages]
    target = sha256(ascii((draft.format, options.host, options.model or draft.model)).encode())
    settings = sha256(target.digest() + draft.settings_digest() + b"".join(digests[:leading]))
    settings.update(options.bearing_on_fit().encode())
    return Fingerprint(target.digest(), settings.digest(), leading, digests[leading:])


@dataclass(frozen=True, kw_only=True)
class Shortcut:
    """A conversation's last request, and what was sent for it."""

    fingerprint: Fingerprint
    ticket: bytes = b""  # of the body that was sent; empty if that went unchecked
    # These stand for the history's first `covered` messages. There are none if it went as it came.
    entries: tuple[Entry, ...] = ()
    covered: int = 0
    remedies: tuple[str, ...] = ()  # the names of those that made the entries

    @property
    def size(self) -> int:
        return sum(8 if isinstance(entry, int) else len(entry.raw) for entry in self.entries)

    def entries_for(self, draft: Draft) -> list[Entry]:
        return [*self.entries, *range(self.covered, len(draft.messages or ()))]

    def applied_to(self, draft: Draft) -> Draft:
        """What to send for a request that extends the last. If nothing changes, that very draft."""
        return with_entries(draft, self.entries_for(draft)) if self.entries else draft


def with_entries(draft: Draft, entries: list[Entry]) -> Draft:
    history = draft.messages or []
    messages = [history[entry] if isinstance(entry, int) else entry for entry in entries]
    return replace(draft, messages=messages)
