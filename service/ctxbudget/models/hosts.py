"""Who serves a model: one name for a host, from its address or from a route such as `groq/`.

Every function here takes text in lower case.
"""

import re
from fnmatch import fnmatchcase
from importlib.resources import files

import msgspec


class _Host(msgspec.Struct, forbid_unknown_fields=True):
    aliases: tuple[str, ...] = ()
    addresses: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()
    ids: str = ""
    makes: tuple[str, ...] = ()
    lowers_windows: bool = False
    streams_usage: bool = False


_HOSTS = msgspec.yaml.decode(
    files(__package__).joinpath("data/hosts.yaml").read_bytes(), type=dict[str, _Host]
)
_BY_ALIAS = {alias: name for name, host in _HOSTS.items() for alias in (name, *host.aliases)}
_MAKERS = {family: name for name, host in _HOSTS.items() for family in host.makes}
# The other first segments begin a resource's path, and say nothing about a route.
_ROUTE = re.compile(r"(?!(?:models|tunedmodels|projects|publishers|accounts)/)([a-z][\w.-]*)/")
_URL = re.compile(
    r"(?:https?://)?(?P<authority>[^/]*?)\.?(?::443)?(?P<path>/.*?)??(?:/v\d\w*)?/?", re.DOTALL
)


def host_name(host: str) -> str:
    """The name under which a host's limits are kept, given its address, URL or route.

    A known host has one name. Any other comes back as it is, and so does an address with a path
    of its own, since each deployment at one address has its own limits.
    """
    name, path = _operator_and_path(host)
    return name if name and path in ("", *_HOSTS[name].paths) else host


def operator_of(host: str) -> str:
    """The known host that runs this address or route, whatever its path. Else ""."""
    return _operator_and_path(host)[0]


def _operator_and_path(host: str) -> tuple[str, str]:
    # "meta-llama" is a publisher's folder on model hubs, and "meta_llama" is Meta's own service.
    if host != "meta-llama" and (name := _BY_ALIAS.get(host.replace("-", "_"))):
        return name, ""
    if url := _URL.fullmatch(host):
        for name, known in _HOSTS.items():
            if any(fnmatchcase(url["authority"], pattern) for pattern in known.addresses):
                return name, url["path"] or ""
    return "", ""


def route_of(spelling: str) -> str:
    """The host that a model's spelling starts with, or "" where it has none."""
    route = _ROUTE.match(spelling)
    return host_name(route[1]) if route else ""


def host_by_id(spelling: str) -> str:
    """The only host that writes a model's id in this way, or "" where there is none."""
    fitting = (name for name, host in _HOSTS.items() if host.ids and re.search(host.ids, spelling))
    return next(fitting, "")


def serving_host(spelling: str, host: str) -> str:
    """The host whose published limits apply.

    A host that we do not know is taken for a gateway, which passes the request on to the host
    that the spelling's route names, or to the only one that writes ids in that way.
    """
    route = route_of(spelling)
    return operator_of(host) or operator_of(route) or host_by_id(spelling) or host or route


def lowers_windows(host: str) -> bool:
    return host in _HOSTS and _HOSTS[host].lowers_windows


def streams_usage(host: str) -> bool:
    """A gateway may drop what it was not asked for, so only the host itself is known to."""
    operator = operator_of(host)
    return bool(operator) and _HOSTS[operator].streams_usage


def maker_of(family: str) -> str:
    """The host that a family's maker runs, or "" where it runs none."""
    return _MAKERS.get(family, "")
