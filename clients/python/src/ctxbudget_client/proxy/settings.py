"""What the flags of `serve` and `run` come to."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctxbudget_client import AsyncClient


@dataclass(frozen=True, kw_only=True)
class Settings:
    address: str | None  # None for the engine in this process
    api_key: str | None = field(repr=False)
    connection: Mapping[str, Any]  # the other options of AsyncClient
    config: Sequence[Path]
    tenant: str | None
    options: Mapping[str, Any]  # those of AsyncClient.transport
    max_conversations: int
    max_body_mb: int
    max_held_mb: int
    keep_alive_seconds: float
    one_user: bool  # the proxy serves one command, started by the same user

    def client(self, key: str = "") -> AsyncClient:
        if not self.address:
            return AsyncClient.embedded(config=self.config, tenant=self.tenant)
        return AsyncClient(address=self.address, api_key=key or self.api_key, **self.connection)
