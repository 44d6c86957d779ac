"""Reading and checking config files. An error names the key, and never quotes a value."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import yaml
from msgspec import Meta, Struct, defstruct
from msgspec.structs import fields

from ctxbudget.core.policy import (
    BUILT_IN,
    RETENTION_REDUCED,
    Policy,
    Window,
    draw_budget,
)
from ctxbudget.core.spend.settings import (
    MAX_BUDGETS,
    BudgetSpec,
    LedgerSpec,
    PriceSpec,
    spend_settings,
)
from ctxbudget.core.usage import Positive
from ctxbudget.failures import ErrorPattern
from ctxbudget.models import lookup
from ctxbudget.pricing.templates import TokenizerFolderError, load_tokenizer_folder
from ctxbudget.tenants import (
    DEFAULT_TENANT,
    LIVE_SECONDS,
    SESSION_TTL_SECONDS,
    VIEW_QUOTA_MIB,
    Config,
    ModelSettings,
    Tenant,
    tenant_model,
)

MAX_NAME_LENGTH = 64
MAX_ERROR_PATTERNS = 32
DIGEST = re.compile(r"sha256:[0-9a-f]{64}")

T = TypeVar("T")
Section = dict[Any, Any] | None


class ConfigError(ValueError):
    """The config cannot be used."""


class _Spec(Struct, forbid_unknown_fields=True, omit_defaults=True):
    pass


# A policy's keys are the fields of Policy. Each may be left out, to inherit it through `extends`.
_POLICY_KEYS = [(f.name, f.type | None, None) for f in fields(Policy) if f.name != "name"]
PolicySpec: Any = defstruct(
    "PolicySpec", [("extends", str | None, None), *_POLICY_KEYS], bases=(_Spec,)
)


class ModelSpec(_Spec):
    like: str | None = None
    context_window: Positive | None = None
    input_cap: Positive | None = None
    output_cap: Positive | None = None
    tokenizer: Annotated[str, Meta(min_length=1)] | None = None
    price: PriceSpec | None = None


class TenantSpec(_Spec):
    api_keys: list[str] | None = None
    policy: str = "default"
    policies: Section = None
    models: Section = None
    requests_per_second: Annotated[float, Meta(gt=0, le=1e9)] | None = None
    burst: Positive | None = None
    max_sessions: Positive | None = None
    budgets: Annotated[list[BudgetSpec], Meta(max_length=MAX_BUDGETS)] | None = None
    ledger: LedgerSpec | None = None
    store_views: bool = True
    view_quota_mib: Positive = VIEW_QUOTA_MIB
    view_ttl_seconds: Positive | None = None
    error_patterns: Annotated[list[ErrorPattern], Meta(max_length=MAX_ERROR_PATTERNS)] | None = None


class FileSpec(_Spec):
    version: Literal[1] = 1
    session_ttl_seconds: Positive = SESSION_TTL_SECONDS
    live_seconds: Positive = LIVE_SECONDS
    operator_keys: list[str] | None = None
    admin_keys: list[str] | None = None
    policies: Section = None
    tenants: Section = None


_INNER_SPECS = {
    "budgets": BudgetSpec,
    "error_patterns": ErrorPattern,
    "ledger": LedgerSpec,
    "price": PriceSpec,
}


class _Loader(yaml.SafeLoader):
    """YAML lets a repeated key replace the first, which would silently drop a tenant."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                # Between braces, the comma of 50,000 ends the entry and begins another.
                if node.flow_style and key.value[:1].isdecimal() and value.value == "":
                    line = key.start_mark.line + 1
                    raise ConfigError(f"line {line}: write a number without commas, as 50_000")
                if key.value in seen:
                    raise ConfigError(f"line {key.start_mark.line + 1}: {key.value!r} is repeated")
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_yaml_int(self, node: yaml.ScalarNode) -> int:
        """To YAML 1.1 a number with a leading zero is octal, so 050000 would be 20,480."""
        digits = node.value.replace("_", "")
        return int(digits) if digits.isdecimal() else super().construct_yaml_int(node)


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_yaml_int)


def read_files(paths: Sequence[Path]) -> dict[Path, bytes]:
    try:
        return {path: path.read_bytes() for path in paths}
    except OSError as error:
        raise ConfigError(f"{error.filename}: {error.strerror}") from None


def load(paths: Sequence[Path]) -> Config:
    return parse(read_files(paths))


def parse(files: Mapping[Path, bytes]) -> Config:
    """Later files are laid over earlier ones, so that keys can be kept apart from settings."""
    merged: Any = {}
    for path, data in files.items():
        try:
            merged = _overlay(merged, yaml.load(data, _Loader))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise ConfigError(f"{path}: line {line}: not YAML: {error.problem}") from None
        except yaml.YAMLError:
            raise ConfigError(f"{path}: not YAML text; save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{path}: {error}") from None
    return _build(_convert(merged, FileSpec, ""), next(iter(files), Path()).parent)


def _overlay(base: Any, top: Any) -> Any:
    if isinstance(base, dict) and isinstance(top, dict):
        return base | {key: _overlay(base.get(key), value) for key, value in top.items()}
    return base if top is None else top


def _convert(value: Any, spec: type[T], where: str) -> T:
    try:
        # YAML 1.1 takes 1e6 for text, so text may stand for a number.
        return msgspec.convert({} if value is None else value, spec, strict=False)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
            inner = _INNER_SPECS.get(path.strip(".`").partition("[")[0], spec)
            known = ", ".join(field.name for field in fields(inner))  # type: ignore[arg-type]
            path, problem = f"{path.rstrip('`')}.{unknown[1]}", f"unknown key; use one of {known}"
        key = (where + path.rstrip("`")).lstrip(".") or "the top level"
        raise ConfigError(f"{key}: {problem}") from None


def _entries(
    section: Section, spec: type[T], where: str, longest: int = MAX_NAME_LENGTH
) -> dict[str, T]:
    seen = set()
    for name in section or {}:
        if not (isinstance(name, str) and name.isprintable() and 0 < len(name) <= longest):
            raise ConfigError(f"{where}: {name!r} is not text of 1 to {longest} characters")
        if name.lower() in seen:
            raise ConfigError(f"{where}.{name}: differs from another name only in letter case")
        seen.add(name.lower())
    return {n: _convert(value, spec, f"{where}.{n}") for n, value in (section or {}).items()}


def _build(file: FileSpec, home: Path) -> Config:
    """`home` is the folder that relative paths start from."""
    policies = _policies(file.policies, BUILT_IN, "policies")
    specs = _entries(file.tenants, TenantSpec, "tenants")
    declared = tuple(specs)
    if not any([file.operator_keys, file.admin_keys, *(spec.api_keys for spec in specs.values())]):
        specs.setdefault(DEFAULT_TENANT, TenantSpec())
    taken: dict[str, str] = {}
    operators = _digests(file.operator_keys, "operator_keys", taken)
    admins = _digests(file.admin_keys, "admin_keys", taken)
    tenants, by_digest = {}, {}
    for name, spec in specs.items():
        tenants[name] = tenant = _tenant(name, spec, file, policies, home)
        for digest in _digests(spec.api_keys, f"tenants.{name}.api_keys", taken):
            by_digest[digest] = tenant
    return Config(tenants, by_digest, frozenset(operators), frozenset(admins), declared)


def _digests(keys: list[str] | None, where: str, taken: dict[str, str]) -> list[str]:
    digests = [key.strip().lower() for key in keys or ()]
    for index, digest in enumerate(digests):
        if not DIGEST.fullmatch(digest):
            raise ConfigError(
                f"{where}[{index}]: not 'sha256:' and 64 hex digits; "
                "`ctxbudget keygen` prints a key with its digest"
            )
        if taken.setdefault(digest, where) != where:
            raise ConfigError(f"{where}[{index}]: the same key is in {taken[digest]}")
    return digests


def _policies(section: Section, inherited: Mapping[str, Policy], where: str) -> dict[str, Policy]:
    specs = _entries(section, PolicySpec, where)
    built: dict[str, Policy] = {}

    def build(name: str, chain: tuple[str, ...]) -> Policy:
        if name in BUILT_IN:
            raise ConfigError(f"{where}.{name}: a built-in policy; extend it under another name")
        parent = specs[name].extends or "default"
        if parent in chain:
            raise ConfigError(f"{where}.{name}.extends: the policies extend each other in a circle")
        if parent in specs and parent != name:
            base = built.get(parent) or build(parent, (*chain, name))
        elif parent in inherited:
            base = inherited[parent]
        else:
            raise ConfigError(f"{where}.{name}.extends: no policy is named {parent!r}")
        built[name] = _extend(base, name, specs[name], f"{where}.{name}")
        return built[name]

    return {**inherited, **{name: build(name, ()) for name in specs}}


def _extend(base: Policy, name: str, spec: Any, where: str) -> Policy:
    changes = msgspec.to_builtins(spec)
    changes.pop("extends", None)
    if spec.threshold_ratio is not None:
        changes.setdefault("compact_early", True)  # whoever draws a line wants cuts made there
    if spec.retain_ratio is not None and spec.retain_tokens is not None:
        raise ConfigError(f"{where}: retain_ratio and retain_tokens exclude each other; keep one")
    if spec.retain_ratio is not None or spec.retain_tokens is not None:
        changes |= {"retain_ratio": spec.retain_ratio, "retain_tokens": spec.retain_tokens}
    policy = msgspec.structs.replace(base, name=name, **changes)
    if policy.retain_ratio and policy.retain_ratio >= policy.threshold_ratio:
        raise ConfigError(
            f"{where}.retain_ratio: {policy.retain_ratio} must be below threshold_ratio, "
            f"{policy.threshold_ratio}"
        )
    return policy


def _tenant(
    name: str, spec: TenantSpec, file: FileSpec, shared: Mapping[str, Policy], home: Path
) -> Tenant:
    where = f"tenants.{name}"
    policies = _policies(spec.policies, shared, f"{where}.policies")
    if spec.policy not in policies:
        raise ConfigError(f"{where}.policy: no policy is named {spec.policy!r}")
    if spec.burst and not spec.requests_per_second:
        raise ConfigError(f"{where}.burst: needs requests_per_second")
    models = {}
    for spelling, model in _entries(spec.models, ModelSpec, f"{where}.models", 256).items():
        settings = _model(spelling, model, f"{where}.models.{spelling}", home)
        models[spelling.lower()] = settings
        window = tenant_model(lookup(spelling), settings).window
        for policy in policies.values():
            own = policy.name in (spec.policies or {})
            owner = f"{where}.policies" if own else "policies"
            _check_retention(policy, window, owner, f"{where}.models.{spelling}")
    return Tenant(
        name=name,
        default_policy=spec.policy,
        policies=policies,
        models=models,
        requests_per_second=spec.requests_per_second,
        burst=spec.burst,
        max_sessions=spec.max_sessions,
        spend=spend_settings(spec.ledger, spec.budgets),
        store_views=spec.store_views,
        view_quota_bytes=spec.view_quota_mib * 2**20,
        view_ttl_seconds=spec.view_ttl_seconds or file.session_ttl_seconds,
        error_patterns=tuple(spec.error_patterns or ()),
        session_ttl_seconds=file.session_ttl_seconds,
        live_seconds=min(file.live_seconds, file.session_ttl_seconds),
    )


def _model(spelling: str, spec: ModelSpec, where: str, home: Path) -> ModelSettings:
    if spec.like and not (like := lookup(spec.like)).listed and like.family == "unknown":
        raise ConfigError(f"{where}.like: {spec.like!r} is not a model in the catalogue")
    try:
        tokenizer = load_tokenizer_folder(home / spec.tokenizer) if spec.tokenizer else None
    except TokenizerFolderError as error:
        raise ConfigError(f"{where}.tokenizer: {error}") from None
    own = lookup(spelling)
    return ModelSettings(
        # A deployment has limits of its own, so it does not share the name of the model it is like.
        name=own.name if own.listed and not spec.like else spelling.lower(),
        like=spec.like,
        context_window=spec.context_window,
        input_cap=spec.input_cap,
        output_cap=spec.output_cap,
        own_tokenizer=tokenizer,
        price=spec.price.price() if spec.price else None,
    )


def _check_retention(policy: Policy, window: Window, owner: str, model: str) -> None:
    budget, notices = draw_budget(policy, window)
    if RETENTION_REDUCED in notices:
        key = "retain_ratio" if policy.retain_tokens is None else "retain_tokens"
        raise ConfigError(
            f"{owner}.{policy.name}.{key}: must stay below the threshold, which is "
            f"{budget.compact_at:,} tokens in the {window.size:,} window of {model}"
        )
