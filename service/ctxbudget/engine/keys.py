"""Where a tenant's records are kept. Callers' text enters a key only as a digest.

Redis Cluster places a key by the part of it in braces, so a session's keys share one shard.
"""

from base64 import urlsafe_b64encode
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple
from urllib.parse import quote

from ctxbudget.core.errors import InvalidInputError

MAX_ID_BYTES = 256
MAX_LABELS = 8
MAX_LABEL_NAME_BYTES = 32
MAX_LABEL_VALUE_BYTES = 64


class SessionKeys(NamedTuple):
    digest: bytes
    member: str  # its name in the tenant's session index
    state_key: str
    decision_key: str
    deletion_key: str  # set for a while after the session is deleted

    @property
    def timeline_key(self) -> str:
        return self.state_key.removesuffix("state") + "events"


def check_id(field: str, value: str) -> None:
    if not value.strip():
        raise InvalidInputError(field, "missing")
    if len(value) > MAX_ID_BYTES or len(value.encode(errors="replace")) > MAX_ID_BYTES:
        raise InvalidInputError(field, f"longer than the limit of {MAX_ID_BYTES} bytes")


def check_labels(labels: dict[str, str]) -> None:
    if len(labels) > MAX_LABELS:
        raise InvalidInputError("labels", f"more than the limit of {MAX_LABELS}")
    for name, value in labels.items():
        if not 0 < len(name.encode()) <= MAX_LABEL_NAME_BYTES:
            cause = f"a name is empty or longer than the limit of {MAX_LABEL_NAME_BYTES} bytes"
            raise InvalidInputError("labels", cause)
        if len(value.encode()) > MAX_LABEL_VALUE_BYTES:
            cause = f"{name!r} is longer than the limit of {MAX_LABEL_VALUE_BYTES} bytes"
            raise InvalidInputError("labels", cause)


def _digest(tenant: str, name: str) -> bytes:
    # The length keeps ("a", "bc") apart from ("ab", "c").
    return blake2b(f"{len(tenant)}:{tenant}{name}".encode(), digest_size=15).digest()


@lru_cache(maxsize=1024)
def _prefix(tenant: str) -> str:
    return f"ctxbudget:{quote(tenant, safe='')}"


def decision_key(tenant: str, member: str) -> str:
    return f"{_prefix(tenant)}:{{{member}}}:last"


@lru_cache(maxsize=1024)
def session_keys(tenant: str, session_id: str) -> SessionKeys:
    digest = _digest(tenant, session_id)
    member = urlsafe_b64encode(digest).decode()
    stem = f"{_prefix(tenant)}:{{{member}}}"
    return SessionKeys(digest, member, f"{stem}:state", f"{stem}:last", f"{stem}:deleted")


@lru_cache(maxsize=4096)
def tenant_model_key(tenant: str, model: str) -> str:
    return f"{_prefix(tenant)}:{{{urlsafe_b64encode(_digest(tenant, model)).decode()}}}:model"


def session_index_key(tenant: str) -> str:
    return f"ctxbudget:{{{quote(tenant, safe='')}}}:live"


def shelf_key(tenant: str) -> str:
    return f"ctxbudget:{{{quote(tenant, safe='')}}}:shelf"


def lease_key(tenant: str, address: bytes) -> str:
    return f"{_prefix(tenant)}:{{{urlsafe_b64encode(address).decode()}}}:lease"
