"""The engine's events that an operator may have to trace later, as log lines.

A caller's own words stay out of the log, as they could hold anything. So a session is named by its
digest, as in its Redis keys, a model only if the catalogue or the config lists it, and a host only
if it is a plain host name and port.
"""

import logging
import math
import re
import time
from base64 import urlsafe_b64encode
from contextvars import ContextVar
from typing import Any

from ctxbudget.core.spend.denials import Denial
from ctxbudget.engine.events import Events
from ctxbudget.server.logs import log
from ctxbudget.tenants import TenantModel

OTHER_MODEL = "other"
REPEAT_SECONDS = 10

# The kind of key that the current call was made with, which the engine does not know.
caller_role = ContextVar("caller_role", default="none")

_PLAIN_HOST = re.compile(r"(?:[a-z0-9._-]{0,100}|\[[0-9a-f:.]{2,45}\])(?::\d{1,5})?")


class EventLog(Events):
    def __init__(self) -> None:
        self._warned_at: dict[tuple[str, str], float] = {}

    def limit_learned(
        self,
        tenant: str,
        session_digest: bytes,
        model: TenantModel,
        *,
        host: str,
        kind: str,
        limit: int,
        shared: bool,
    ) -> None:
        log(
            logging.INFO,
            "limit shared" if shared else "limit learned",
            tenant=tenant,
            session=_session(session_digest),
            model=_name(model),
            host=host if _PLAIN_HOST.fullmatch(host) else "other",
            kind=kind,
            limit=limit,
        )

    def learned_reset(self, tenant: str, model: TenantModel) -> None:
        log(logging.INFO, "limits reset", tenant=tenant, model=_name(model), key=caller_role.get())

    def session_deleted(self, tenant: str, session_digest: bytes) -> None:
        session, key = _session(session_digest), caller_role.get()
        log(logging.INFO, "session deleted", tenant=tenant, session=session, key=key)

    def reader_failed(self, tenant: str, files: int) -> None:
        self._warn_now_and_then("pdf reader ended", tenant=tenant)

    def budget_denied(self, tenant: str, denial: Denial, *, refused: bool) -> None:
        event = "call over budget refused" if refused else "call over budget allowed"
        about = {"tenant": tenant, "budget": denial.budget.name, "reason": denial.reason}
        self._warn_now_and_then(event, **about)

    def reports_dropped(self, tenant: str, count: int, *, by: str) -> None:
        self._warn_now_and_then("reports dropped", tenant=tenant, by=by)

    def store_failed(self, operation: str) -> None:
        self._warn_now_and_then("store unavailable", operation=operation)

    def _warn_now_and_then(self, event: str, **fields: Any) -> None:
        """For what may happen at every call: it is logged once in REPEAT_SECONDS for a tenant."""
        now, subject = time.monotonic(), (event, fields.get("tenant", ""))
        if now > self._warned_at.get(subject, -math.inf) + REPEAT_SECONDS:
            self._warned_at[subject] = now
            log(logging.WARNING, event, **fields)


def _name(model: TenantModel) -> str:
    return model.name if model.listed else OTHER_MODEL


def _session(digest: bytes) -> str:
    return urlsafe_b64encode(digest).decode()
