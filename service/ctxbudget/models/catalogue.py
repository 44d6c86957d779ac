"""A model's name, in any provider's spelling, and its host, to the model's record.

Theory of operation. The spelling is reduced to one name (`names`). That name is matched to a listed
model: itself, the model that an Ollama tag stands for, or failing those a close relative, whose
limits it borrows (`relatives`). The limits are then those of the host that serves the request
(`hosts`, `tables`, `request_limits`).
"""

import re
from dataclasses import replace
from functools import lru_cache

import xxhash

from ctxbudget.models import relatives
from ctxbudget.models.hosts import host_by_id, host_name, route_of, serving_host, streams_usage
from ctxbudget.models.names import family_of, respell, undated
from ctxbudget.models.profile import ModelProfile
from ctxbudget.models.request_limits import with_request_limits
from ctxbudget.models.tables import MODELS, limits_on

_LONGEST_NAME = 256
_LONG_CONTEXT_MARK = "[1m]"
_LONG_CONTEXT_WINDOW = 1_000_000
# Resources whose last segment is an id or a name of the owner's choosing.
_OPAQUE = re.compile(
    r"^(?:[\w/-]+/)?arn:(?!.*:(?:foundation-model|inference-profile)/)|/endpoints/"
)
# Only their makers name these, so a release newer than the table still has one name.
_NAMED_BY_MAKER = re.compile(r"(?:claude|gemini|gpt|grok|nova)-")


def lookup(name: str, host: str = "") -> ModelProfile:
    """What is known of a model, as one host serves it.

    `host` is an address such as "api.groq.com", or a route such as "groq". Without it, the route
    in the name counts. Any text is accepted: a name that is neither listed nor close to a listed
    one gets no token limits, and perhaps a family.
    """
    return _lookup(_storable(name), _storable(host))


def _storable(text: str) -> str:
    """Lower-case text of a bounded length, without the lone surrogates that JSON allows."""
    text = text.strip().lower()
    if len(text) > _LONGEST_NAME:
        return "overlong-" + xxhash.xxh3_128_hexdigest(text.encode("utf-8", "surrogatepass"))
    return text.encode("utf-8", "backslashreplace").decode()


@lru_cache(maxsize=4096)
def _lookup(marked: str, host: str) -> ModelProfile:
    name = marked.removesuffix(_LONG_CONTEXT_MARK).rstrip().replace("%3a", ":").replace("%2f", "/")
    host = host_name(host) or route_of(name)
    server = serving_host(name, host)
    model, row = _identify(name, server)
    if limits := limits_on(server, row) if row else None:
        window, input_cap, output_cap = limits
        model = replace(model, context_window=window, input_cap=input_cap, output_cap=output_cap)
    elif not row and marked.endswith(_LONG_CONTEXT_MARK) and _may_be_claude(model):
        model = replace(model, context_window=_LONG_CONTEXT_WINDOW)
    model = replace(model, host=host, streams_usage=streams_usage(host))
    return with_request_limits(model, server)


def _identify(name: str, server: str) -> tuple[ModelProfile, str | None]:
    """The model without its limits, and the listed model to take them from."""
    if _OPAQUE.search(name):
        return ModelProfile(name), None
    spelling = respell(name)
    family = family_of(spelling)
    tagged = "ollama" in (server, host_by_id(name))

    listed = next((each for each in (spelling, undated(spelling)) if each in MODELS), None)
    if listed := listed or (relatives.tagged_model(spelling) if tagged else None):
        return ModelProfile(listed, family_of(listed), listed=True), listed
    # Away from Ollama, one plain word such as "mistral" is more likely a deployment's own name.
    if (tagged or not spelling.isalpha()) and (typical := relatives.typical_size(spelling)):
        return ModelProfile(spelling, family, listed=True), typical

    relative = relatives.nearest_size(spelling) if tagged else None
    relative = relative or relatives.older_sibling(undated(spelling))
    if _NAMED_BY_MAKER.match(spelling) and not name.startswith("azure"):
        name = undated(spelling) if family == "claude" else spelling
    return ModelProfile(name, family, limits_from=relative or ""), relative


def _may_be_claude(model: ModelProfile) -> bool:
    """Harnesses put the mark on any name. It is news only on one that hides which Claude it is."""
    return model.family == "claude" or "arn:" in model.name
