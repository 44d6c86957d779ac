"""Where a request goes. The operator chooses the origin, and a caller only the path below it."""

import re
from collections.abc import Container, Iterable
from urllib.parse import unquote

import httpx2

from ctxbudget_client.proxy.errors import RefusedError

_PREFIX = re.compile(r"(/[^/?#\s]+)*")
# A segment of dots, in every spelling that some server resolves.
_DOT_SEGMENT = re.compile(r"[/\\]\.\.?([/\\;]|$)")


def base_url(text: str) -> httpx2.URL:
    """Raises ValueError, which never repeats the text, as that may hold a key."""
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        raise ValueError("an upstream is not a valid URL") from None
    if url.scheme not in ("http", "https") or not url.host or not 0 < (url.port or 80) < 2**16:
        raise ValueError("an upstream must be a URL such as https://api.openai.com")
    if url.userinfo or url.query or url.fragment:
        raise ValueError("an upstream's URL may have a path, but no user, password or query")
    return url


class Upstreams:
    """Base URLs by path prefix. The longest prefix wins, and is taken off the path."""

    def __init__(self, settings: Iterable[str] = ()) -> None:
        """Each setting is `URL` or `/PREFIX=URL`. Raises ValueError."""
        self._bases: dict[str, str] = {}
        self._alternatives: dict[str, tuple[str, str]] = {}
        for setting in settings:
            prefix, url = "", setting
            if setting.startswith("/"):
                prefix, _, url = setting.partition("=")
            self.add(prefix, url)

    def add(self, prefix: str, url: str) -> None:
        prefix, base = prefix.rstrip("/"), str(base_url(url)).rstrip("/?#")
        if not _PREFIX.fullmatch(prefix):
            raise ValueError("a prefix must be a plain path, as in /openai=https://api.openai.com")
        if self._bases.setdefault(prefix, base) != base:
            raise ValueError(f"two upstreams have the prefix {prefix or '/'}")

    def add_alternative(self, prefix: str, header: str, url: str) -> None:
        """Under that prefix, a request that has the header goes to `url` instead."""
        self._alternatives[prefix] = (header, url)

    def url_for(self, path: str, query: str, headers: Container[str]) -> str:
        """`path` and `query` are as the caller sent them, and stay so. Raises RefusedError."""
        leaves_the_base = _DOT_SEGMENT.search(unquote(unquote(path)))
        if not path.startswith("/") or "#" in path + query or leaves_the_base:
            raise RefusedError(400, "the request's target must be a path, with no dot segments")
        matching = [each for each in self._bases if f"{path}/".startswith(f"{each}/")]
        if not matching:
            raise RefusedError(404, "no upstream is set for this path")
        prefix = max(matching, key=len)
        header, alternative = self._alternatives.get(prefix, ("", ""))
        base = alternative if alternative and header in headers else self._bases[prefix]
        url = base + path.removeprefix(prefix)
        return f"{url}?{query}" if query else url
