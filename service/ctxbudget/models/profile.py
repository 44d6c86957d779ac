"""The record of one model: the only thing that the rest of the service asks about it."""

import re
from dataclasses import dataclass

from ctxbudget.core.conversation import FormatId
from ctxbudget.models.media_rules import MediaRule, rule_for

_SEARCHING_MODELS = re.compile(r"sonar|compound|-search|deep-research|:online")
_CLAUDE_VERSION = re.compile(
    r"claude-(?P<tier>[a-z]+)-"
    r"(?:(?P<latest>latest)|(?P<major>\d\d?)(?:[-.](?P<minor>\d\d?))?(?!\d))"
)


@dataclass(frozen=True, slots=True)
class ModelProfile:
    """A model's limits, family, tokenizer and media rules.

    The limits come from the tables in `data`. The name and the family choose how text is counted
    (`data/families.yaml`) and what media cost (`media_rules`).
    """

    name: str
    """In lower case, and the same for every spelling of one model."""
    family: str = "unknown"
    """The maker's line of models, such as "claude"."""
    listed: bool = False
    """Whether `name` is one of a fixed set, so that it may be a metric label."""
    context_window: int | None = None
    """The most tokens of input and output together."""
    input_cap: int | None = None
    """Set only where the provider takes less input than the window."""
    output_cap: int | None = None
    """The most output tokens that a request may ask for."""
    host: str = ""
    """Who serves it: the host that the caller gave, else the route in the spelling, else empty.

    A known host has one name, so `api.groq.com` and `groq/` are both "groq". Any other, and any
    deployment's path, is the caller's text in lower case, and must not be a metric label.
    """
    max_body_bytes: int | None = None
    """The largest request body that the host takes."""
    max_images: int | None = None
    """The most images that the host takes in one request."""
    streams_usage: bool = False
    """Whether the host's Chat Completions streams hold their usage unasked."""
    limits_from: str = ""
    """The listed relative whose limits stand in, where this model is not listed."""
    own_tokenizer: object = None
    """What `pricing.templates` made of the model's `tokenizer` folder in the config, if any."""

    @property
    def checks_thinking_prefix(self) -> bool:
        """Whether a replayed thinking block is refused once anything before it has changed."""
        if self.family != "claude" or not (found := _CLAUDE_VERSION.search(self.name)):
            return False
        if found["latest"]:
            return True
        version = (int(found["major"]), int(found["minor"] or 0))
        return version >= ((5, 1) if found["tier"] in ("fable", "mythos") else (5, 5))

    @property
    def always_searches(self) -> bool:
        """Whether the provider searches the web whatever the request says."""
        return _SEARCHING_MODELS.search(self.name) is not None

    def media_rule(self, format: FormatId) -> MediaRule:
        """What images, documents, audio and video cost."""
        return rule_for(self.name, self.family, format)
