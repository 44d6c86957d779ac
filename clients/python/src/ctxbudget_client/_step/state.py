"""What a session keeps across a restart. Every client reads and writes the same JSON."""

import json
from base64 import b64decode, b64encode
from dataclasses import dataclass, field
from typing import Any

VERSION = 2
DAMAGED = "the state is damaged; pass what save() returned, or none"


@dataclass(kw_only=True)
class State:
    session_id: str
    generation: int = 0
    ticket: bytes = b""  # of the last decision
    # Ids of responses that the provider keeps, each with its `next_ticket`; oldest first.
    responses: list[tuple[str, bytes]] = field(default_factory=list)
    # Sealed, by name; oldest first. It is replaced and never changed, as other threads read it.
    views: dict[str, bytes] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "session_id": self.session_id,
            "generation": self.generation,
            "ticket": to_text(self.ticket),
            "responses": [{"id": name, "ticket": to_text(each)} for name, each in self.responses],
            "views": [{"name": name, "sealed": to_text(each)} for name, each in self.views.items()],
        }

    def dump(self) -> str:
        return json.dumps(self.as_json(), separators=(",", ":"))


def load(text: str, session_id: str) -> State:
    """Raises ValueError, with advice, for a state that is damaged, too new or another's."""
    state = from_json(parse(text))
    if state.session_id != session_id:
        raise ValueError(f"the state belongs to session {state.session_id!r}; use that id")
    return state


def parse(text: str) -> dict[str, Any]:
    """Saved JSON of a version that this client reads."""
    try:
        saved: dict[str, Any] = json.loads(text.encode() if isinstance(text, str) else text)
        version = saved["version"]
    except (ValueError, KeyError, TypeError):
        raise ValueError(DAMAGED) from None
    if version not in (1, VERSION):
        raise ValueError("the state has an unknown version; upgrade the client, or pass none")
    return saved


def from_json(saved: Any) -> State:
    try:
        match saved:
            case {
                "version": int(version),
                "session_id": str(session_id),
                "generation": int(generation),
                "ticket": str(ticket),
                "responses": list(responses),
            } if 0 <= generation < 2**53:
                views = saved.get("views", ())
                return State(
                    session_id=session_id,
                    generation=generation,
                    ticket=from_text(ticket),
                    responses=[(each["id"], from_text(each["ticket"])) for each in responses],
                    views=_views_of_version_1(views) if version == 1 else _views(views),
                )
    except (ValueError, KeyError, TypeError):
        pass
    raise ValueError(DAMAGED)


def _views(saved: Any) -> dict[str, bytes]:
    return {str(each["name"]): from_text(each["sealed"]) for each in saved}


def _views_of_version_1(saved: Any) -> dict[str, bytes]:
    """They were JSON objects, which the service reads as they are."""
    if not all(isinstance(each, dict) for each in saved):
        raise TypeError
    return {
        f"v1-{index}": json.dumps(each, separators=(",", ":")).encode()
        for index, each in enumerate(saved)
    }


def to_text(data: bytes) -> str:
    return b64encode(data).decode()


def from_text(text: str) -> bytes:
    return b64decode(text, validate=True)
