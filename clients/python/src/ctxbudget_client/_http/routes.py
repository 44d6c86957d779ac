"""Which HTTP requests are model calls, and what their URL says about them.

Paths are as they are sent, with their percent signs.
"""

import re
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import quote, unquote

from ctxbudget_client._types import Format

_COLON = "(?::|%3[Aa])"
_PREDICT = rf"(?P<model>[^/]+){_COLON}(?P<verb>rawPredict|streamRawPredict)"
# The first that matches the end of the path wins. Token counts, batches and the like match none.
_ROUTES = [
    (re.compile(pattern + "/?$"), format)
    for pattern, format in (
        (r"(/deployments/(?P<deployment>[^/]+))?/chat/completions", Format.OPENAI_CHAT),
        (r"/responses(?P<compact>/compact)?", Format.OPENAI_RESPONSES),
        (r"/messages", Format.ANTHROPIC_MESSAGES),
        (
            rf"/(models|tunedModels|endpoints)/(?P<model>.+){_COLON}"
            r"(?P<verb>generateContent|streamGenerateContent)",
            Format.GEMINI,
        ),
        (rf"/anthropic/models/(?!count-tokens){_PREDICT}", Format.ANTHROPIC_MESSAGES),
        (rf"/mistralai/models/{_PREDICT}", Format.OPENAI_CHAT),
        (r"/model/(?P<model>.+)/(?P<verb>converse|converse-stream)", Format.BEDROCK_CONVERSE),
        (
            r"/model/(?P<model>.*(anthropic|application-inference-profile).*)"
            r"/(?P<verb>invoke|invoke-with-response-stream)",
            Format.ANTHROPIC_MESSAGES,
        ),
    )
]
# Where the URL says whether the answer is streamed: the verb for a whole one, and for a stream.
_VERBS = (
    ("generateContent", "streamGenerateContent"),
    ("rawPredict", "streamRawPredict"),
    ("converse", "converse-stream"),
    ("invoke", "invoke-with-response-stream"),
)
_VERSION = re.compile(r"/v\d+[a-z\d]*$")
_MAY_BE_A_KEY = re.compile(r"[^/]{24,}")
_MAX_HOST_BYTES = 256


class Route(NamedTuple):
    format: Format
    found: re.Match[str]

    @property
    def model(self) -> str:
        """Empty where the body names it."""
        return unquote(self._part("model"))

    @property
    def deployment(self) -> str:
        """Azure's name for the model, for a body that names none."""
        return unquote(self._part("deployment"))

    @property
    def streams(self) -> bool:
        return any(self._part("verb") == streamed for _, streamed in _VERBS)

    @property
    def is_only_charged(self) -> bool:
        """The provider's own compaction is billed, but is meant to be given the whole history."""
        return bool(self._part("compact"))

    def host(self, authority: str) -> str:
        """Who serves the model. One server may have deployments with other limits at each path."""
        end = self.found.end("deployment") if self.deployment else self.found.start()
        path = self.found.string[:end].rstrip("/")
        if not self.deployment:
            path = _VERSION.sub("", path)
        path = _MAY_BE_A_KEY.sub(lambda key: sha256(key[0].encode()).hexdigest()[:8], path)
        return (authority + path)[:_MAX_HOST_BYTES]

    def target_for(self, query: str, *, streamed: bool, model: str) -> str:
        """The path and query of a call like this one: streamed or not, and to another model."""
        path = self.found.string
        for pair in _VERBS:
            if self._part("verb") in pair:
                path = self._replaced(path, "verb", pair[1] if streamed else pair[0])
        # These come before the verb, so they are still where they were found.
        for name in ("model", "deployment"):
            if model and self._part(name):
                path = self._replaced(path, name, quote(model, safe="@"))
        pairs = [pair for pair in query.split("&") if pair and pair != "alt=sse"]
        if streamed and self.format is Format.GEMINI:
            pairs.append("alt=sse")
        return f"{path}?{'&'.join(pairs)}" if pairs else path

    def _part(self, name: str) -> str:
        return self.found.groupdict().get(name) or ""

    def _replaced(self, path: str, name: str, text: str) -> str:
        return path[: self.found.start(name)] + text + path[self.found.end(name) :]


def route_of(path: str) -> Route | None:
    for pattern, format in _ROUTES:
        if found := pattern.search(path):
            return Route(format, found)
    return None
