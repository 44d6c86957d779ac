"""Redis URLs. No error quotes any part of one, since a mistyped password can land in any part."""

import ssl
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple
from urllib.parse import unquote, urlsplit

TopologyName = Literal["standalone", "sentinel", "cluster"]

_TOPOLOGIES: dict[str, TopologyName] = {
    "": "standalone",
    "sentinel": "sentinel",
    "cluster": "cluster",
}
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "ssl_strict")
# Python checks strictly that certificates follow RFC 5280 from 3.13 on, and not before.
_STRICTNESS = {
    "true": {"ssl_include_verify_flags": [ssl.VERIFY_X509_STRICT]},
    "false": {"ssl_exclude_verify_flags": [ssl.VERIFY_X509_STRICT]},
    "": {},
}
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")
_ESCAPE_HINT = "percent-encode any of @ / ? # & [ ] in a password"


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


@dataclass(frozen=True)
class ConnectionOptions:
    """What a connection needs besides a host and a port."""

    username: str | None
    password: str | None = field(repr=False)
    db: int
    tls: dict[str, Any] | None  # arguments of redis-py's SSLConnection; None for plain TCP


@dataclass(frozen=True)
class RedisUrl:
    topology: TopologyName
    endpoints: tuple[Endpoint, ...]  # the server, the sentinels or some nodes of the cluster
    options: ConnectionOptions
    sentinel_options: ConnectionOptions
    primary_name: str


def parse_url(url: str, password: str | None = None) -> RedisUrl:
    """Read a URL as docs/operate.md describes it, or raise a ValueError with the remedy."""
    scheme, separator, rest = url.strip().partition("://")
    transport, _, suffix = scheme.lower().partition("+")
    if not separator or transport not in ("redis", "rediss") or suffix not in _TOPOLOGIES:
        raise _invalid(
            "start it with redis://, redis+sentinel:// or redis+cluster://, "
            "writing rediss in place of redis for TLS"
        )
    topology = _TOPOLOGIES[suffix]
    # urlsplit refuses a list of hosts with an IPv6 address in it, so it gets one host at a time.
    location, _, query = rest.partition("?")
    authority, _, path = location.partition("/")
    if "#" in rest or "@" in path:
        raise _invalid(_ESCAPE_HINT)
    credentials, _, hosts = authority.rpartition("@")
    username, _, own_password = credentials.partition(":")

    default_port = 26379 if topology == "sentinel" else 6379
    endpoints = tuple(_endpoint(host, default_port) for host in hosts.split(","))
    if topology == "standalone" and len(endpoints) > 1:
        raise _invalid("several hosts need redis+sentinel:// or redis+cluster://")

    primary_name, db = _name_and_db(path, topology)
    secure = transport == "rediss"
    given = _query_options(query, secure=secure, sentinel=topology == "sentinel")
    options = ConnectionOptions(
        username=unquote(username) or None,
        password=password or unquote(own_password) or None,
        db=db,
        tls=_tls(given) if secure else None,
    )
    if options.username and not options.password:
        raise _invalid("a user needs a password: write user:password@host, or :password@host")
    sentinel_options = replace(
        options,
        username=given.get("sentinel_username"),
        password=given.get("sentinel_password"),
        db=0,
    )
    return RedisUrl(topology, endpoints, options, sentinel_options, primary_name)


def _invalid(advice: str) -> ValueError:
    return ValueError(f"the Redis URL cannot be used: {advice}")


def _endpoint(text: str, default_port: int) -> Endpoint:
    try:
        parts = urlsplit(f"//{text}")
        host, port = parts.hostname, parts.port
    except ValueError:
        host, port = None, None
    if not host or port == 0:
        raise _invalid(f"write each host as name:port, the port from 1 to 65535; {_ESCAPE_HINT}")
    return Endpoint(host, port or default_port)


def _name_and_db(path: str, topology: TopologyName) -> tuple[str, int]:
    name, db = "", path.rstrip("/")
    if topology == "sentinel":
        name, _, db = db.partition("/")
        if not name:
            raise _invalid("name the primary, as in redis+sentinel://host:26379/mymaster")
    if db and not db.isdecimal():
        raise _invalid("the path may end only in a database number, such as /0")
    if topology == "cluster" and int(db or 0):
        raise _invalid("a cluster has only database 0; leave the path out")
    return unquote(name), int(db or 0)


def _query_options(query: str, *, secure: bool, sentinel: bool) -> dict[str, str]:
    options = {}
    for pair in filter(None, query.split("&")):
        name, _, value = pair.partition("=")
        if name not in _TLS_OPTIONS + _SENTINEL_OPTIONS or not value:
            known = ", ".join(_TLS_OPTIONS + _SENTINEL_OPTIONS)
            raise _invalid(f"options are name=value, for the names {known}; {_ESCAPE_HINT}")
        if name in _TLS_OPTIONS and not secure:
            raise _invalid(f"{name} needs TLS: write rediss in place of redis")
        if name in _SENTINEL_OPTIONS and not sentinel:
            raise _invalid(f"{name} needs redis+sentinel://")
        options[name] = unquote(value)
    return options


def _tls(options: dict[str, str]) -> dict[str, Any]:
    """Load the files once, so that a wrong path stops the start and not every later call."""
    authorities, certificate, key = map(options.get, _TLS_FILES)
    strictness = _STRICTNESS.get(options.get("ssl_strict", "").lower())
    if strictness is None:
        raise _invalid("ssl_strict must be true or false")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if authorities:
            context.load_verify_locations(authorities)
    except OSError:
        raise _invalid("ssl_ca_certs must name a readable PEM file of certificates") from None
    try:
        if certificate or key:
            context.load_cert_chain(certificate or "", key, password="")
    except OSError:
        raise _invalid(
            "ssl_certfile and ssl_keyfile must name a readable PEM certificate and its plain key"
        ) from None
    return {**{name: options.get(name) for name in _TLS_FILES}, **strictness}
