"""Where the service is and how to reach it, for both kinds of client."""

import ipaddress
import json
import os
import sys
from pathlib import Path
from typing import Any

import grpc

from ctxbudget_client.v1.budget_pb2_grpc import BudgetServiceStub

_MAX_REQUEST_BYTES = 32 * 2**20
_CHANNEL_OPTIONS: list[tuple[str, str | int]] = [
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.service_config_disable_resolution", 1),
    ("grpc.max_send_message_length", _MAX_REQUEST_BYTES),
    # Fit answers with a whole request, and with a little more beside it.
    ("grpc.max_receive_message_length", 2 * _MAX_REQUEST_BYTES),
    # By default a restarted or added replica stays unused for up to two minutes.
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 15_000),
    ("grpc.keepalive_timeout_ms", 5000),
    # The shared pool would hand a forked child its parent's connections.
    ("grpc.use_local_subchannel_pool", 1),
]

File = str | os.PathLike[str]


class Connection:
    """The checked settings for reaching the service. `Client` documents them."""

    def __init__(
        self,
        *,
        address: str | None,
        api_key: str | None,
        tls_ca: File | None,
        client_cert: File | None,
        client_key: File | None,
        plaintext: bool | None,
    ) -> None:
        self.address = address or _variable("address") or "127.0.0.1:50051"
        key = api_key or _variable("api_key")
        if not (key.isascii() and key.isprintable()):
            raise ValueError("the API key holds a line break or another character that no key has")
        self._authorization = [("authorization", f"Bearer {key}")] if key else []
        self._loopback = _is_loopback(self.address)
        ca = _read("tls_ca", tls_ca)
        private_key, cert = _read("client_key", client_key), _read("client_cert", client_cert)
        if bool(private_key) != bool(cert):
            raise ValueError("CTXBUDGET_CLIENT_CERT and CTXBUDGET_CLIENT_KEY go together")
        if plaintext is None:
            plaintext = _is_on(_variable("plaintext"))
        self._credentials = None
        if not (plaintext or (self._loopback and not (ca or cert))):
            self._credentials = grpc.ssl_channel_credentials(ca, private_key, cert)

    def open(self, api: Any) -> tuple[Any, Any]:
        """A channel of `grpc` or `grpc.aio`, and its stub."""
        options = [*_CHANNEL_OPTIONS, ("grpc.enable_http_proxy", int(not self._loopback))]
        if self._credentials is None:
            channel = api.insecure_channel(self.address, options)
        else:
            channel = api.secure_channel(self.address, self._credentials, options)
        return channel, BudgetServiceStub(channel)  # type: ignore[no-untyped-call]

    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (*self._authorization, *_trace_headers())


def _trace_headers() -> list[tuple[str, str]]:
    """The current OpenTelemetry span, in W3C form. Baggage is the caller's own, and stays."""
    # A program that has a span has imported the package, so we never need to.
    trace = sys.modules.get("opentelemetry.trace")
    span = trace.get_current_span().get_span_context() if trace else None
    if span is None or not span.is_valid:
        return []
    return [("traceparent", f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}")]


def _variable(name: str) -> str:
    return os.environ.get(f"CTXBUDGET_{name.upper()}", "")


def _read(name: str, path: File | None) -> bytes | None:
    if not (path := path or _variable(name)):
        return None
    problem = f"CTXBUDGET_{name.upper()} must name a PEM file"
    try:
        pem = Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"{problem}: {error.strerror}") from None
    if b"-----BEGIN" not in pem:
        raise ValueError(problem)
    return pem


def _is_on(text: str) -> bool:
    word = text.strip().lower()
    if word in ("1", "true", "t", "yes", "y", "on"):
        return True
    if word in ("", "0", "false", "f", "no", "n", "off"):
        return False
    raise ValueError("CTXBUDGET_PLAINTEXT must be true or false")


def _is_loopback(address: str) -> bool:
    targets = address.removeprefix("ipv4:").removeprefix("dns:///").split(",")
    hosts = [target.rpartition(":")[0].strip("[]").lower() for target in targets]
    try:
        return all(host == "localhost" or ipaddress.ip_address(host).is_loopback for host in hosts)
    except ValueError:
        return False
