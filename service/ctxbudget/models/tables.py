"""The token limits of listed models, in general and on each host.

`service/scripts/generate_catalogue.py` writes the two tables that are read here.
"""

import csv
from collections.abc import Iterator
from importlib.resources import files
from typing import NamedTuple

from ctxbudget.models.hosts import lowers_windows, maker_of
from ctxbudget.models.names import CLOSED_FAMILIES, family_of

_LARGE_WINDOW = 1_000_000


class TokenLimits(NamedTuple):
    context_window: int
    input_cap: int | None = None
    output_cap: int | None = None


def _rows(table: str) -> Iterator[list[str]]:
    return csv.reader(files(__package__).joinpath(table).read_text("utf-8").splitlines()[1:])


def _limits(window: str, *others: str) -> TokenLimits:
    return TokenLimits(int(window), *(int(cell) if cell else None for cell in others))


MODELS = {name: _limits(*cells) for name, *cells in _rows("data/models.csv")}
_BY_HOST = {(host, name): _limits(*cells) for host, name, *cells in _rows("data/host_models.csv")}


def limits_on(host: str, name: str) -> TokenLimits | None:
    """The limits of a model in `MODELS` on a host, which may be unknown or empty."""
    return _BY_HOST.get((host, name)) or assumed_on(host, name, MODELS[name])


def assumed_on(host: str, name: str, general: TokenLimits) -> TokenLimits | None:
    """What a host is taken to allow where it has published nothing else. None: unknown."""
    if general.context_window >= _LARGE_WINDOW and lowers_windows(host):
        return None
    family = family_of(name)
    if family in CLOSED_FAMILIES or host in ("", maker_of(family)):
        return general
    # Whoever serves open weights chooses the output cap.
    return general._replace(output_cap=None)
