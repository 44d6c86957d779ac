"""Whose request it is. Each key has a client and a memory of its own, so nothing crosses tenants.

The HTTP layer lets a request pass unchecked when the service refuses its key. In a shared proxy a
wrong key would then be a way round a budget, so callers' keys are tried first, and a refusal is
a 401. An outage is no refusal: the request goes on.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from grpc import StatusCode

from ctxbudget_client import AsyncClient, Memory, ServiceError
from ctxbudget_client.proxy.errors import RefusedError
from ctxbudget_client.proxy.naming import Names
from ctxbudget_client.proxy.settings import Settings
from ctxbudget_client.v1 import budget_pb2 as pb

KEY_HEADER = "x-ctxbudget-key"

_TENANTS_KEPT = 256
_CHECK_SECONDS = 2
_CHECK_AGAIN_SECONDS = 10
# The cheapest call that needs a key, and one that leaves nothing behind.
_PROBE = pb.EstimateRequest(
    model="gpt-4o", prompt=pb.Prompt(conversation=pb.Conversation(system="?"))
)


class Tenant:
    def __init__(self, client: AsyncClient, settings: Settings) -> None:
        self.client = client
        self.memory = Memory(max_conversations=settings.max_conversations)
        self.names = Names(one_user=settings.one_user)
        self.requests = 0  # under way
        self._refused = False
        self._check: asyncio.Task[None] | None = None
        self._check_at = 0.0
        self._ever_checked = False

    async def is_refused(self) -> bool:
        """A key that has passed is tried again in the background, to see if it was withdrawn."""
        if self._check is None or time.monotonic() > self._check_at:
            self._check_at = time.monotonic() + _CHECK_AGAIN_SECONDS
            self._check = asyncio.create_task(self._try_key())
        if not self._ever_checked:
            await asyncio.shield(self._check)
        return self._refused

    async def close(self) -> None:
        if self._check:
            self._check.cancel()
        await self.client.close()

    async def _try_key(self) -> None:
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                await self.client.estimate(_PROBE)
        except ServiceError as error:
            self._refused = error.code in (StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED)
        except TimeoutError:
            pass
        self._ever_checked = True


class Tenants:
    def __init__(self, settings: Settings) -> None:
        """Raises ValueError or ImportError, as a client does."""
        self._settings = settings
        self._by_key: OrderedDict[str, Tenant] = OrderedDict()  # least recent first
        self._closing: set[asyncio.Task[None]] = set()
        self._own = Tenant(settings.client(), settings)

    @asynccontextmanager
    async def admitting(self, key: str) -> AsyncIterator[Tenant]:
        """For the length of one request. Raises RefusedError."""
        settings = self._settings
        # The operator's own mistake must not stop the agents, so the proxy's key is not tried.
        if not settings.address or (not key and (settings.api_key or settings.one_user)):
            yield self._own
            return
        tenant = self._by_key.get(key) or self._new(key)
        self._by_key.move_to_end(key)
        tenant.requests += 1
        try:
            if await tenant.is_refused():
                if self._by_key.get(key) is tenant:
                    del self._by_key[key]
                raise _refusal()
            self._forget_idle()
            yield tenant
        finally:
            tenant.requests -= 1
            if not tenant.requests and self._by_key.get(key) is not tenant:
                self._close_later(tenant)

    async def close(self) -> None:
        tenants = [self._own, *self._by_key.values()]
        await asyncio.gather(*(tenant.close() for tenant in tenants), *self._closing)

    def _new(self, key: str) -> Tenant:
        try:
            client = self._settings.client(key)
        except ValueError:
            raise _refusal() from None
        self._by_key[key] = Tenant(client, self._settings)
        return self._by_key[key]

    def _forget_idle(self) -> None:
        if (too_many := len(self._by_key) - _TENANTS_KEPT) > 0:
            idle = [key for key, tenant in self._by_key.items() if not tenant.requests]
            for key in idle[:too_many]:
                self._close_later(self._by_key.pop(key))

    def _close_later(self, tenant: Tenant) -> None:
        task = asyncio.create_task(tenant.close())
        self._closing.add(task)
        task.add_done_callback(self._closing.discard)


async def check_policy(settings: Settings) -> None:
    """Raises ValueError if the engine in this process would refuse every call for its policy.

    A service elsewhere is not asked: it may be down for now, and each tenant has its own policies.
    """
    if settings.address or not settings.options["policy"]:
        return
    probe = pb.EstimateRequest(policy=settings.options["policy"])
    probe.MergeFrom(_PROBE)
    async with settings.client() as client:
        try:
            await client.estimate(probe)
        except ServiceError as error:
            if error.code is StatusCode.INVALID_ARGUMENT:
                raise ValueError(str(error)) from None


def _refusal() -> RefusedError:
    return RefusedError(401, f"the header {KEY_HEADER} must hold a key that ctxbudget knows")
