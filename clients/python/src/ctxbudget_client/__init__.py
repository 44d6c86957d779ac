"""Keep an agent's requests inside the model's context window.

OpenAI(http_client=Client().http_client())      # every request of an SDK
session.send(request, call)                     # around any function that calls a provider
session.decide(request); session.record(reply)  # for a harness that compacts by itself
"""

from ctxbudget_client._aio import AsyncClient, AsyncSession
from ctxbudget_client._errors import OverBudgetError, RateLimitError, ServiceError, UnavailableError
from ctxbudget_client._http.memory import Memory, named_session
from ctxbudget_client._recall import recall_history, recall_tool
from ctxbudget_client._sync import Client, Session
from ctxbudget_client._types import Action, Cause, Decision, Event, Format, Purpose

__all__ = [
    "Action",
    "AsyncClient",
    "AsyncSession",
    "Cause",
    "Client",
    "Decision",
    "Event",
    "Format",
    "Memory",
    "OverBudgetError",
    "Purpose",
    "RateLimitError",
    "ServiceError",
    "Session",
    "UnavailableError",
    "named_session",
    "recall_history",
    "recall_tool",
]
