"""Bringing a caller's session id and labels within their limits.

A caller that fails open sends its request unchecked if we refuse it. To refuse a long name would
therefore lift every budget, so such a caller's names are shortened instead.
"""

from hashlib import blake2b

from msgspec.structs import replace

from ctxbudget.core.priced import Notice
from ctxbudget.core.spend.settings import SpendSettings
from ctxbudget.engine.keys import (
    MAX_ID_BYTES,
    MAX_LABEL_NAME_BYTES,
    MAX_LABEL_VALUE_BYTES,
    MAX_LABELS,
)
from ctxbudget.engine.queries import Query

NAMES_SHORTENED = Notice(
    "NAMES_SHORTENED",
    f"The session id or the labels were cut to their limits: {MAX_ID_BYTES} bytes for the id, and "
    f"{MAX_LABELS} labels with names of 1 to {MAX_LABEL_NAME_BYTES} bytes and values of up to "
    f"{MAX_LABEL_VALUE_BYTES}.",
)
_DIGEST_BYTES = 8


def query_within_limits(query: Query, spend: SpendSettings) -> tuple[Query, tuple[Notice, ...]]:
    session_id = id_within_limits(query.session_id)
    labels = labels_within_limits(query.labels, spend)
    if (session_id, labels) == (query.session_id, query.labels):
        return query, ()
    return replace(query, session_id=session_id, labels=labels), (NAMES_SHORTENED,)


def id_within_limits(name: str) -> str:
    """For the name of a session, a model or a host. An empty one stays empty."""
    return _digest(name) if name.isspace() else _shortened(name, MAX_ID_BYTES)


def value_within_limits(label_value: str) -> str:
    return _shortened(label_value, MAX_LABEL_VALUE_BYTES)


def labels_within_limits(labels: dict[str, str], spend: SpendSettings) -> dict[str, str]:
    """Of too many labels, the budgets' are kept first, and then the ledger's."""
    labels = {name: value for name, value in labels.items() if name}
    if len(labels) > MAX_LABELS:
        kept = spend.kept(labels)
        bound = {budget.label for budget in spend.budgets}
        names = [*sorted(kept, key=lambda name: name not in bound), *sorted(labels)]
        spellings: dict[str, str] = {}
        for name in names:
            spellings.setdefault(name.lower(), name)
        values = labels | kept
        labels = {name: values[name] for name in list(spellings.values())[:MAX_LABELS]}
    return {
        _shortened(name, MAX_LABEL_NAME_BYTES): value_within_limits(value)
        for name, value in labels.items()
    }


def _shortened(text: str, most_bytes: int) -> str:
    """Its head, to be recognised by, and a digest, which keeps distinct texts distinct."""
    encoded = text.encode()
    if len(encoded) <= most_bytes:
        return text
    digest = _digest(text)
    return encoded[: most_bytes - len(digest)].decode(errors="ignore") + digest


def _digest(text: str) -> str:
    return "~" + blake2b(text.encode(), digest_size=_DIGEST_BYTES).hexdigest()
