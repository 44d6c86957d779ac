"""One replica from start to drain."""

import asyncio
import ipaddress
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any, NamedTuple

import grpc
import prometheus_client
from grpc_health.v1 import health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from ctxbudget import config as config_files
from ctxbudget.config import ConfigError
from ctxbudget.core.errors import StoreUnavailableError
from ctxbudget.engine import Engine
from ctxbudget.models.prices import load_prices
from ctxbudget.pricing import load_tokenizers
from ctxbudget.pricing.media.pdf_readers import readers
from ctxbudget.server.gate import Gate
from ctxbudget.server.handovers import Handovers
from ctxbudget.server.health import HEALTH_SERVICE_NAME, Health
from ctxbudget.server.logs import log
from ctxbudget.server.memory import MIB, plan_memory
from ctxbudget.server.metrics import PRESSURE_BANDS, PRESSURE_BOUNDS, Metrics
from ctxbudget.server.reload import Files, follow
from ctxbudget.server.service import SERVICE_NAME, BudgetService
from ctxbudget.server.settings import MAX_REQUEST_BYTES, Settings, StartupError
from ctxbudget.server.tls import Certificates
from ctxbudget.server.tracing import start_tracing
from ctxbudget.store import open_store
from ctxbudget.store.base import Store
from ctxbudget.tenants import Tenant

COUNT_SESSIONS_SECONDS = 5
# gRPC's own queue holds calls only until the gate takes them, which it does first.
MIN_QUEUE_LENGTH = 128
MAX_QUEUE_SECONDS = 5
# That queue knows no tenants, and hands over only a few calls a millisecond. With this limit the
# rest of a flood waits in its own sender. It is still far more than keeps a replica busy.
CALLS_PER_CONNECTION = 100
# Without this, two servers share one port in silence.
EXCLUSIVE_PORT = ("grpc.so_reuseport", 0)


class Bound(NamedTuple):
    """The addresses in use, which differ from the settings where those ask for port 0."""

    listen: str
    metrics_listen: str
    health_listen: str


@asynccontextmanager
async def running(settings: Settings) -> AsyncIterator[Bound]:
    """Serve until the block ends; then turn health off, drain and close."""
    files = config_files.read_files(settings.config)
    config = config_files.parse(files)
    needs_keys = not settings.allow_unauthenticated and not _is_loopback(settings.listen)
    if needs_keys and not config.has_keys:
        raise StartupError(
            f"{settings.listen} is not a loopback address and no API keys are configured: add keys "
            "(`ctxbudget keygen`), or pass --allow-unauthenticated if anyone may call"
        )
    certificates = _certificates(settings)
    metrics = Metrics()
    async with AsyncExitStack() as stack:
        engine = Engine(_store(settings), metrics, settings.cache_mb * MIB)
        stack.push_async_callback(engine.close)
        metrics.cache_bytes.set_function(lambda: engine.meter.cached_bytes + engine.skims.bytes)
        metrics.reader_memory.set_function(readers().resident_bytes)
        load_tokenizers()
        load_prices()
        spans = start_tracing()
        if spans:
            stack.push_async_callback(asyncio.to_thread, spans.close)
        gate = _gate(settings, metrics, await stack.enter_async_context(Handovers()))
        service = BudgetService(engine, config, metrics, gate, spans)

        def apply_config(changed: Files) -> None:
            new = config_files.parse(changed)
            if service.config.has_keys and not new.has_keys:
                raise ConfigError("it has no API keys, which would let anyone in; restart for that")
            service.config = new
            tenants = new.tenants.values()
            metrics.spend.budgets_changed(
                {metrics.tenant(each.name).label: each.spend.budgets for each in tenants}
            )

        def background(work: Coroutine[Any, Any, None]) -> None:
            stack.callback(asyncio.create_task(work).cancel)

        if files:
            background(follow("config", files, apply_config, metrics))
        if certificates:
            background(follow("tls", certificates.files, certificates.apply, metrics))
        background(_count_sessions(engine, service, metrics))
        background(_watch_budgets(engine, service, metrics))
        metrics_listen = _serve_metrics(stack, settings.metrics_listen, metrics)

        health = Health()
        server = grpc.aio.server(handlers=[service.handlers()], options=_options(settings))
        names = (SERVICE_NAME, HEALTH_SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(names, server)
        listen = _bind(server, settings.listen, "--listen", certificates)
        servers = [server]
        health_listen = ""
        if settings.health_listen:
            # The kubelet's gRPC probe speaks no TLS.
            servers.insert(0, grpc.aio.server(options=[EXCLUSIVE_PORT]))
            health_listen = _bind(servers[0], settings.health_listen, "--health-listen", None)
        for each in servers:
            health_pb2_grpc.add_HealthServicer_to_server(health, each)
            await each.start()
            stack.push_async_callback(each.stop, settings.drain_seconds if each is server else 0)
        stack.callback(health.end_watches)

        yield Bound(listen, metrics_listen, health_listen)

        log(logging.INFO, "draining")
        health.turn_off()
        await asyncio.sleep(settings.drain_delay_seconds)


def _gate(settings: Settings, metrics: Metrics, handovers: Handovers) -> Gate:
    resident = metrics.registry.get_sample_value("process_resident_memory_bytes")  # Linux only
    memory = plan_memory(settings, int(resident or 0))
    if settings.memory_limit_mb < memory.needed_mb:
        event = "memory limit too low for the largest requests"
        log(logging.WARNING, event, limit_mb=settings.memory_limit_mb, needed_mb=memory.needed_mb)
    gate = Gate(settings.max_in_flight, memory, handovers.next)
    metrics.watch(gate)
    metrics.memory_limit.set(settings.memory_limit_mb * MIB)
    metrics.request_memory_budget.set(memory.shared_bytes + memory.large_bytes)
    return gate


def _options(settings: Settings) -> list[tuple[str, int]]:
    queue_length = max(settings.max_in_flight, MIN_QUEUE_LENGTH)
    return [
        EXCLUSIVE_PORT,
        ("grpc.server.max_pending_requests", queue_length),
        ("grpc.server.max_pending_requests_hard_limit", queue_length),
        ("grpc.server_max_unrequested_time_in_server", MAX_QUEUE_SECONDS),
        ("grpc.max_concurrent_streams", CALLS_PER_CONNECTION),
        # It counts calls that have ended until Python frees them, and so refuses a client that has
        # waited its turn. The two queues bound the calls that a client opens and cancels.
        ("grpc.http.overload_protection", 0),
        # Probing would widen the windows until every queued call had its whole body in memory.
        ("grpc.http2.bdp_probe", 0),
        # It would also have raised this, without which a large body comes in 16 KB pieces.
        ("grpc.http2.max_frame_size", 2**20),
        ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
        # A client re-resolves when its connection ends, which is how new replicas get traffic.
        ("grpc.max_connection_age_ms", int(settings.max_connection_age_seconds * 1000)),
        ("grpc.max_connection_age_grace_ms", 120_000),
        ("grpc.keepalive_permit_without_calls", 1),
        ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    ]


def _split(address: str, flag: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise StartupError(f"{flag}: {address!r} is not HOST:PORT")
    return host or "0.0.0.0", int(port)


def _is_loopback(address: str) -> bool:
    host, _ = _split(address, "--listen")
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _certificates(settings: Settings) -> Certificates | None:
    if settings.tls_cert and settings.tls_key:
        return Certificates(settings.tls_cert, settings.tls_key, settings.tls_client_ca)
    if settings.tls_cert or settings.tls_key or settings.tls_client_ca:
        raise StartupError("TLS needs both --tls-cert and --tls-key")
    return None


def _store(settings: Settings) -> Store:
    try:
        return open_store(
            settings.redis_url or None,
            timeout=settings.redis_timeout_ms / 1000,
            write_timeout=max(1.0, settings.redis_timeout_ms / 1000),
            wait_replicas=settings.redis_wait_replicas,
            password=settings.redis_password or None,
        )
    except ValueError as error:
        raise StartupError(f"--redis-url: {error}") from None


def _bind(
    server: grpc.aio.Server, address: str, flag: str, certificates: Certificates | None
) -> str:
    host, port = _split(address, flag)
    try:
        if certificates:
            port = server.add_secure_port(f"{host}:{port}", certificates.credentials())
        else:
            port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError:
        raise StartupError(f"{flag}: cannot listen on {address}; is it in use?") from None
    return f"{host}:{port}"


def _serve_metrics(stack: AsyncExitStack, address: str, metrics: Metrics) -> str:
    if not address:
        return ""
    host, port = _split(address, "--metrics-listen")
    try:
        server, _ = prometheus_client.start_http_server(port, host.strip("[]"), metrics.registry)
    except OSError as error:
        raise StartupError(
            f"--metrics-listen: cannot listen on {address}: {error.strerror}"
        ) from None
    stack.callback(server.server_close)
    stack.push_async_callback(asyncio.to_thread, server.shutdown)
    return f"{host}:{server.server_port}"


async def _count_sessions(engine: Engine, service: BudgetService, metrics: Metrics) -> None:
    async def count_bands(tenant: Tenant) -> dict[str, int]:
        try:
            counts = await engine.repository.count_by_pressure(tenant, PRESSURE_BOUNDS)
        except StoreUnavailableError:
            return {}  # no figure is better than an old one
        return dict(zip(PRESSURE_BANDS, counts, strict=True))

    shown: set[tuple[str, str]] = set()
    while True:
        tenants = list(service.config.tenants.values())
        for tenant in tenants:
            metrics.tenant(tenant.name)
        counts = await asyncio.gather(*map(count_bands, tenants))
        figures = {
            (tenant.name.lower(), band): count
            for tenant, bands in zip(tenants, counts, strict=True)
            for band, count in bands.items()
        }
        # Not cleared and refilled, as a scrape from its own thread could fall in between.
        for labels in shown - figures.keys():
            metrics.live_sessions.remove(*labels)
        for labels, count in figures.items():
            metrics.live_sessions.labels(*labels).set(count)
        shown = set(figures)
        await asyncio.sleep(COUNT_SESSIONS_SECONDS)


async def _watch_budgets(engine: Engine, service: BudgetService, metrics: Metrics) -> None:
    """A tenant's own budgets are shown while it is idle too."""
    while True:
        for tenant in list(service.config.tenants.values()):
            metrics.spend.expect_tenant(metrics.tenant(tenant.name).label, tenant.spend.budgets)
            with suppress(StoreUnavailableError):
                metrics.budgets_seen(tenant.name, await engine.statements.standings(tenant))
        await asyncio.sleep(COUNT_SESSIONS_SECONDS)
