"""A checked configuration: the tenants, their keys, and what each may do."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ctxbudget.core.errors import InvalidInputError
from ctxbudget.core.policy import BUILT_IN, DEFAULT_WINDOW, Policy, Window, WindowSource
from ctxbudget.core.spend.rates import Price
from ctxbudget.core.spend.settings import SpendSettings
from ctxbudget.failures import ErrorPattern
from ctxbudget.models import lookup
from ctxbudget.models.prices import list_price
from ctxbudget.models.profile import ModelProfile

DEFAULT_TENANT = "default"
SESSION_TTL_SECONDS = 86_400
LIVE_SECONDS = 3_600
PAST_CAP_SECONDS = 600
VIEW_QUOTA_MIB = 64


def key_digest(key: str) -> str:
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


@dataclass(frozen=True, slots=True)
class TenantModel:
    """A model as one tenant knows it."""

    name: str  # anchors and limits are kept under it
    profile: ModelProfile
    window: Window
    listed: bool  # the name comes from the catalogue or the config, so it may be a metric label


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelSettings:
    """A model's entry in the config. What it leaves out is the catalogue's, for each request."""

    name: str
    like: str | None = None
    context_window: int | None = None
    input_cap: int | None = None
    output_cap: int | None = None
    own_tokenizer: object = None  # see `ModelProfile`
    price: Price | None = None


def tenant_model(profile: ModelProfile, settings: ModelSettings | None = None) -> TenantModel:
    """A model from the catalogue, with the tenant's settings for it laid over it."""
    own = settings or ModelSettings(name=profile.name)
    if own.like:
        profile = lookup(own.like, profile.host)
    if own.own_tokenizer:
        profile = replace(profile, own_tokenizer=own.own_tokenizer)
    source = WindowSource.CATALOGUE if profile.context_window else WindowSource.DEFAULT
    window = Window(
        size=own.context_window or profile.context_window or DEFAULT_WINDOW,
        source=WindowSource.CONFIG if own.context_window else source,
        input_cap=own.input_cap or profile.input_cap,
        output_cap=own.output_cap or profile.output_cap,
        max_body_bytes=profile.max_body_bytes,
        max_images=profile.max_images,
        borrowed_from=profile.limits_from,
        input_cap_is_guess=bool(profile.limits_from) and not own.input_cap,
        output_cap_is_guess=bool(profile.limits_from) and not own.output_cap,
    )
    return TenantModel(own.name, profile, window, listed=profile.listed or settings is not None)


@dataclass(frozen=True, slots=True)
class Tenant:
    name: str = DEFAULT_TENANT
    default_policy: str = "default"
    policies: Mapping[str, Policy] = field(default_factory=lambda: BUILT_IN)
    models: Mapping[str, ModelSettings] = field(default_factory=dict)  # by lower-case name
    requests_per_second: float | None = None
    burst: int | None = None
    max_sessions: int | None = None
    spend: SpendSettings = field(default_factory=SpendSettings)
    error_patterns: tuple[ErrorPattern, ...] = ()
    session_ttl_seconds: int = SESSION_TTL_SECONDS
    live_seconds: int = LIVE_SECONDS
    store_views: bool = True
    view_quota_bytes: int = VIEW_QUOTA_MIB * 2**20
    view_ttl_seconds: int = SESSION_TTL_SECONDS
    own_tokenizer: object = None  # for every model, as `estimate --tokenizer` asks

    def policy(self, name: str) -> Policy:
        policy = self.policies.get(name or self.default_policy)
        if policy is None:
            known = ", ".join(sorted(self.policies))
            raise InvalidInputError("policy", f"unknown policy {name[:64]!r}; use one of {known}")
        return policy

    def past_cap(self) -> "Tenant":
        """As a session past `max_sessions` has it: served as any other, but soon forgotten."""
        return replace(self, session_ttl_seconds=min(self.session_ttl_seconds, PAST_CAP_SECONDS))

    def model(self, spelling: str, host: str = "") -> TenantModel:
        profile = lookup(spelling, host)
        settings = self.models.get(spelling.lower()) or self.models.get(profile.name)
        if self.own_tokenizer:
            settings = settings or ModelSettings(name=profile.name)
            settings = replace(settings, own_tokenizer=self.own_tokenizer)
        return tenant_model(profile, settings)

    def price(
        self, spelling: str, host: str, at_ns: int, service_tier: str = "", speed: str = ""
    ) -> Price | None:
        """What the model costs this tenant, or None if that is not known."""
        if self.models:
            own = self.models.get(spelling.lower()) or self.models.get(lookup(spelling, host).name)
            if own and own.price:
                return own.price
            spelling = own.like if own and own.like else spelling
        return list_price(spelling, host, at_ns, service_tier, speed)


@dataclass(frozen=True, slots=True)
class Config:
    tenants: Mapping[str, Tenant] = field(default_factory=lambda: {DEFAULT_TENANT: Tenant()})
    tenants_by_digest: Mapping[str, Tenant] = field(default_factory=dict)
    operator_digests: frozenset[str] = frozenset()
    admin_digests: frozenset[str] = frozenset()
    declared: tuple[str, ...] = ()  # the tenants that it names. With no keys, `default` is added

    def tenant_for_one_user(self, name: str | None) -> Tenant | None:
        """Where no key says whose settings to use: the named tenant, or else the only one."""
        only = self.declared[0] if len(self.declared) == 1 else DEFAULT_TENANT
        return self.tenants.get(name or only)

    @property
    def has_keys(self) -> bool:
        return bool(self.tenants_by_digest or self.operator_digests or self.admin_digests)
