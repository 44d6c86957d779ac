"""Which headers cross the proxy."""

from collections.abc import Sequence

Headers = Sequence[tuple[bytes, bytes]]

OURS = b"x-ctxbudget-"
# These are about one connection. Each side of the proxy has its own.
_HOP_BY_HOP = {
    b"connection",
    b"expect",
    b"host",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"trailer",
    b"transfer-encoding",
    b"upgrade",
}


def end_to_end(headers: Headers) -> Headers:
    """In their order, less the hop-by-hop ones and those that `Connection` names as such."""
    dropped = set(_HOP_BY_HOP)
    for name, value in headers:
        if name.lower() == b"connection":
            dropped.update(each.strip().lower() for each in value.split(b","))
        elif name.lower() == b"transfer-encoding":
            dropped.add(b"content-length")  # chunks overrule it, so it may be false
    return [(name, value) for name, value in headers if name.lower() not in dropped]


def without_ours(headers: Headers) -> Headers:
    return [(name, value) for name, value in headers if not name.lower().startswith(OURS)]
