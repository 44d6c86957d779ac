"""The service inside this process, from the `ctxbudget` package where that is installed."""

import importlib
import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from ctxbudget_client._errors import ServiceError, failure
from ctxbudget_client._service.connection import File
from ctxbudget_client.v1 import budget_pb2 as pb


class Embedded:
    def __init__(self, config: Sequence[File], tenant: str | None) -> None:
        try:
            self._module = importlib.import_module("ctxbudget.embedded")
        except ModuleNotFoundError as error:
            if error.name not in ("ctxbudget", "ctxbudget.embedded"):
                raise
            raise ImportError(
                "Client.embedded() needs the service's own package, ctxbudget: install the "
                "repository's top folder with pip, or connect to a server with Client()"
            ) from None
        self._tenant = self._module.tenant_from(config, tenant)
        # By process id. A forked child has none of its parent's threads, so it starts afresh.
        self._services: dict[int, Any] = {}
        self._lock = threading.Lock()

    def submit(self, request: Any) -> "Future[bytes]":
        method, pid = _method(request), os.getpid()
        if pid not in self._services:
            with self._lock:
                if pid not in self._services:
                    self._services[pid] = self._module.EmbeddedService(self._tenant)
        return self._services[pid].submit(method, request.SerializeToString())  # type: ignore[no-any-return]

    def reply(self, request: Any, future: "Future[bytes]") -> Any:
        """Waits if it must. Raises the ServiceError that a server's answer would have."""
        try:
            return getattr(pb, f"{_method(request)}Response").FromString(future.result())
        except self._module.CallError as error:
            refused: ServiceError = failure("this process", error.code, error.details)
            raise refused from error.__cause__

    def close(self) -> None:
        if service := self._services.pop(os.getpid(), None):
            service.close()


def _method(request: object) -> str:
    return type(request).__name__.removesuffix("Request")
