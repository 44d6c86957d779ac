"""What the blocking client and the asyncio one share: their options, and what they make."""

import os
from collections.abc import Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar, Unpack

from ctxbudget_client._http import libraries
from ctxbudget_client._http.layer import AsyncTransport, Layer, Transport
from ctxbudget_client._http.memory import Memory
from ctxbudget_client._options import Options, SessionOptions
from ctxbudget_client._runners import Runner
from ctxbudget_client._service.attempts import Health
from ctxbudget_client._service.connection import Connection, File
from ctxbudget_client._service.embedded import Embedded
from ctxbudget_client._service.service import Service
from ctxbudget_client._session import BaseSession
from ctxbudget_client._step.calls import Calls
from ctxbudget_client._step.conversation import Conversation
from ctxbudget_client._step.shared import Shared
from ctxbudget_client._step.state import State, load
from ctxbudget_client._types import Format

SessionT = TypeVar("SessionT", bound=BaseSession)
_DEFAULT_TIMEOUT = 10.0


class BaseClient(Generic[SessionT]):
    _runner_class: ClassVar[type[Runner]]
    _session_class: type[SessionT]

    def __init__(
        self,
        *,
        address: str | None = None,
        api_key: str | None = None,
        tls_ca: File | None = None,
        client_cert: File | None = None,
        client_key: File | None = None,
        plaintext: bool | None = None,
        timeout: float = _DEFAULT_TIMEOUT,
        fail_open: bool = False,
    ) -> None:
        """Connects at the first call, so this never waits.

        The first six options default to the variables CTXBUDGET_ADDRESS, CTXBUDGET_API_KEY and so
        on.

        Args:
            address: "host:port", or "ipv4:a:port,b:port". The default is 127.0.0.1:50051.
            api_key: The key for ctxbudget, which names the tenant. Never a provider's key.
            tls_ca: A PEM file of the authorities to trust, in place of the public ones.
            client_cert: A PEM file, for mutual TLS.
            client_key: The PEM file of that certificate's key.
            plaintext: Use no TLS. Without it, TLS is used except to loopback with no PEM file.
            timeout: Seconds for one call to the service, with its retries.
            fail_open: Where the service is away, or the tenant stays over its rate, `decide` gives
                an unchecked CONTINUE and `record` gives None. `send` and the HTTP layer always
                fail open.

        Raises:
            ValueError: A setting is out of range, or a PEM file cannot be read.
        """
        connection = Connection(
            address=address,
            api_key=api_key,
            tls_ca=tls_ca,
            client_cert=client_cert,
            client_key=client_key,
            plaintext=plaintext,
        )
        health = Health(address=connection.address, timeout=timeout, fail_open=fail_open)
        self._begin(connection, health)

    @classmethod
    def embedded(cls, *, config: File | Sequence[File] = (), tenant: str | None = None) -> Self:
        """A client with the service inside this process, so that there is no server to start.

        It gives the same answers. What it learns is kept in memory, for this client alone.

        Args:
            config: A server's config file, or several, for policies and model mappings.
            tenant: Whose settings in it to use, where it has several tenants.

        Raises:
            ImportError: The `ctxbudget` package is not installed.
            ValueError: The config is not valid, or has no such tenant.
        """
        files = [config] if isinstance(config, str | os.PathLike) else list(config)
        client = cls.__new__(cls)
        health = Health(address="this process", timeout=_DEFAULT_TIMEOUT, fail_open=False)
        client._begin(Embedded(files, tenant), health)
        return client

    def _begin(self, target: Connection | Embedded, health: Health) -> None:
        self._shared = Shared(Service(target, health, self._runner_class()))
        self._asynchronous = self._runner_class.asynchronous
        self._memories: dict[str, Memory] = {}

    def session(
        self,
        session_id: str,
        *,
        format: Format,
        state: str | None = None,
        **options: Unpack[SessionOptions],
    ) -> SessionT:
        """One line of history. A sub-agent has a session of its own. This makes no call.

        Args:
            session_id: Unique within the tenant, and of at most 256 bytes.
            format: The provider API that the requests are written for.
            state: What `save()` returned, to go on after a restart.
            model: For requests that name none, or to overrule them.
            host: Who serves the model, such as "api.groq.com". Limits are learned by host.
            policy: "default", "rind", "dsh" or a configured policy.
            context_window: Where it is not the catalogue's.
            max_output_tokens: In place of each request's own output limit.
            tool_reserve_tokens: The largest tool result that the next step may add.
            compact_at_tokens: Compact at this count, if the policy would wait longer.
            labels: For finding the session with `list_sessions`.
            summaries: If false, `send` blanks and drops old history, and asks for no summary.
            summary_model: The model that writes summaries, on the same host.
            summary_timeout: Seconds for one summary call of the HTTP layer; 300 by default.
            background_summaries: Prepare a summary before it is needed. That is the default for
                the HTTP layer. With `send`, your function is then called from other threads or
                tasks too, several times at once, and so is `on_event`.
            shorten_user_messages: For an agent whose tool output comes as user messages: let the
                latest be shortened like a tool result.
            observe: Change nothing, and only tell `on_event` and the service what would be done.
            on_event: Is given an Event for each decision, new remedy and summary call. With an
                AsyncClient it may be a coroutine function. What it raises is logged, and breaks no
                request.

        Raises:
            ValueError: `state` is damaged, of a later version, or another session's.
        """
        saved = load(state, session_id) if state else State(session_id=session_id)
        calls = Calls(
            service=self._shared.service,
            reports=self._shared.reports,
            conversation=Conversation(saved),
            format=Format(format),
            options=_checked(options),
            will_fit=False,
        )
        return self._session_class(self._shared, calls)

    def http_client(
        self,
        *,
        library: libraries.Library | None = None,
        memory: Memory | None = None,
        **options: Unpack[SessionOptions],
    ) -> Any:
        """An HTTP client for a provider's SDK, which makes every model call fit.

            OpenAI(http_client=Client().http_client())
            AsyncAnthropic(http_client=AsyncClient().http_client())

        It does for each model call what `Session.send` does, and finds the session by the history
        that the request extends. Other requests pass untouched. It raises nothing of its own at a
        request: if the service fails, the request goes out unchecked. Its timeouts, pool and
        proxies are those that the SDKs give their own clients; for others, use `transport`.

        Args:
            library: "httpx2" or "httpx". The default is the one that the SDKs imported so far need.
            memory: Where conversations are remembered. By default, this client's HTTP clients
                share one where their options are the same.

        The other options are those of `session`. `model` and `host` default to each request's.

        Raises:
            ImportError: The library is not installed.
        """
        checked = _checked(options)
        return libraries.new_client(
            library, lambda inner: self._wrap(inner, checked, memory), self._asynchronous
        )

    def transport(
        self,
        inner: Any,
        *,
        memory: Memory | None = None,
        **options: Unpack[SessionOptions],
    ) -> Any:
        """As `http_client`, as a transport of httpx2 or httpx that wraps one of your own.

            httpx2.Client(transport=client.transport(httpx2.HTTPTransport(retries=2)))

        Raises:
            TypeError: `inner` is no transport, or is blocking where this client is not.
        """
        if not hasattr(inner, "handle_async_request" if self._asynchronous else "handle_request"):
            needed = "AsyncHTTPTransport" if self._asynchronous else "HTTPTransport"
            raise TypeError(f"{type(self).__name__} wraps a transport such as httpx2.{needed}()")
        return self._wrap(inner, _checked(options), memory)

    def _wrap(self, inner: Any, options: Options, memory: Memory | None) -> Any:
        if memory is None:
            memory = self._memories.setdefault(options.bearing_on_fit(), Memory())
        layer = Layer(shared=self._shared, options=options, memory=memory, inner=inner)
        return AsyncTransport(layer) if self._asynchronous else Transport(layer)


def _checked(given: SessionOptions) -> Options:
    options = Options(**given)
    options.check()
    return options
