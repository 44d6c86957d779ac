"""What a tenant's config says of its ledger, its budgets and its models' prices.

A ValueError raised here reaches the config's reader, which puts the key's name before it.
"""

from typing import Annotated, NamedTuple

from msgspec import Meta, Struct
from msgspec.structs import asdict

from ctxbudget.core.spend.budgets import LABEL, SESSION, TENANT, Period, SpendBudget
from ctxbudget.core.spend.rates import Price, Rates

MAX_BUDGETS = 32
MAX_LABEL_NAME_BYTES = 32

Dollars = Annotated[float, Meta(ge=0, le=1e12)]
Days = Annotated[int, Meta(ge=1, le=400)]
Rows = Annotated[int, Meta(ge=1, le=1_000_000)]


class _Spec(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class PriceSpec(_Spec, frozen=True):
    """Dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None
    cache_write_1h: Dollars | None = None

    def price(self) -> Price:
        return Price(Rates(**asdict(self)))


class BudgetSpec(_Spec, frozen=True):
    per: str
    period: str = Period.LIFETIME.value
    tokens: Annotated[int, Meta(ge=0, le=2**53)] | None = None
    usd: Dollars | None = None
    warn_only: bool = False
    in_outage: str = "allow"

    def __post_init__(self) -> None:
        per = dimension(self.per)
        if per.startswith(LABEL):
            _check_label(per.removeprefix(LABEL))
        elif per not in (TENANT, SESSION):
            raise ValueError(f"`per` must be {TENANT}, {SESSION} or {LABEL}NAME")
        if self.period.lower() not in tuple(Period):
            raise ValueError("`period` must be day, month or lifetime")
        if self.in_outage.lower() not in ("allow", "refuse"):
            raise ValueError("`in_outage` must be allow or refuse")
        if (self.tokens is None) == (self.usd is None):
            raise ValueError("set either `tokens` or `usd`; for both, list two budgets")

    def budget(self) -> SpendBudget:
        return SpendBudget(
            per=dimension(self.per),
            period=Period(self.period.lower()),
            unit="tokens" if self.usd is None else "usd",
            limit=self.tokens or self.usd or 0,
            warn_only=self.warn_only,
            refuse_in_outage=self.in_outage.lower() == "refuse",
        )


class LedgerSpec(_Spec, frozen=True):
    labels: tuple[str, ...] = ()
    days: Days = 92
    session_days: Days = 7
    max_rows: Rows = 2_000
    max_session_rows: Rows = 10_000
    max_label_values: Rows = 100_000
    reservation_seconds: Annotated[int, Meta(ge=1, le=86_400)] = 600

    def __post_init__(self) -> None:
        for name in self.labels:
            _check_label(label_name(name))


class SpendSettings(NamedTuple):
    ledger: LedgerSpec = LedgerSpec()
    budgets: tuple[SpendBudget, ...] = ()
    labels: tuple[str, ...] = ()  # the ledger's and the budgets', in order

    def kept(self, labels: dict[str, str]) -> dict[str, str]:
        """Those of a call's labels that its spend is kept by, each under its `label_name`.

        Of two spellings the one in lower case wins, so that a request's header overrules its
        client's option.
        """
        values = {label_name(name): value for name, value in sorted(labels.items()) if value}
        return {name: values[name] for name in self.labels if name in values}


def label_name(spelling: str) -> str:
    """Like a header's name, it has no letter case, and no spaces at its ends."""
    return spelling.strip().lower()


def dimension(spelling: str) -> str:
    """What spend is limited, grouped or filtered by, such as "model" or "label:user"."""
    kind, colon, name = spelling.partition(":")
    return label_name(kind) + colon + label_name(name)


def spend_settings(ledger: LedgerSpec | None, specs: list[BudgetSpec] | None) -> SpendSettings:
    ledger = ledger or LedgerSpec()
    budgets = tuple(spec.budget() for spec in dict.fromkeys(specs or ()))
    labels = {*map(label_name, ledger.labels), *(each.label for each in budgets if each.label)}
    return SpendSettings(ledger, budgets, tuple(sorted(labels)))


def _check_label(name: str) -> None:
    if not (name.isprintable() and 0 < len(name.encode()) <= MAX_LABEL_NAME_BYTES):
        raise ValueError(f"a label's name must be text of 1 to {MAX_LABEL_NAME_BYTES} bytes")
