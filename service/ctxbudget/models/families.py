"""Model families, read from data/families.yaml."""

import functools
import re
from collections.abc import Container, Iterator, Mapping
from enum import StrEnum
from importlib import resources
from typing import Any, Literal

import msgspec
import yaml

from ctxbudget.core.conversation import FormatId
from ctxbudget.models.profile import ModelProfile

FAMILIES_FILE = resources.files(__package__).joinpath("data", "families.yaml")


class Replay(StrEnum):
    """Which of the reasoning that a request sends back is counted."""

    ALL = "all"
    TURN = "turn"  # only what follows the last user turn
    TOOLS = "tools"  # all of it where the request declares tools, and otherwise as TURN


class Style(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How a family's prompt is written out."""

    tokenizer: str  # a name in the registry of tokenizers
    scripts: str  # whose weights price other languages; empty where the tokenizer is the real one
    tools: Literal["typescript", "json", "leaves"]
    response_schema: Literal["compact", "json", "leaves"]
    arguments: Literal["json", "parameters", "leaves"]
    replay: Replay
    # What the readable text of replayed reasoning is: the reasoning; a summary that the model is
    # not shown where it comes with an encrypted copy; or a summary that counts as plain text.
    reasoning_text: Literal["reasoning", "summary", "text"]
    envelope: int  # the length of an encrypted payload that holds nothing
    escapes_parallel_results: bool  # they are shown as strings inside one JSON value


class Family(msgspec.Struct, frozen=True):
    name: str
    style: Style
    weights: Mapping[str, float]
    margin_share: float
    margin_floor: int


class FamilyVariant(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """A family as it is written down: what it changes of its parent."""

    name: str
    note: str = ""
    # It applies to the models of its parent that meet all of the conditions that are given.
    family: list[str] = []
    model: str = ""
    formats: list[str] = []
    needs: str = ""  # a tokenizer that is not always installed
    style: dict[str, str | int | bool] = {}
    prior: dict[str, float] = {}  # what is known before any fit; replaces the parent's
    fit: Literal["all", "framing", "nothing"] = "all"  # which weights a fit may move here
    exact: list[str] = []  # priors that no fit may move, here or in a variant
    fitted: dict[str, float] = {}  # added to the priors, and to what the parents fitted
    least_margin: float | None = None  # set where a margin is fitted: the lowest share allowed
    margin: tuple[float, int] | None = None  # a share of the price, and a floor
    variants: list["FamilyVariant"] = []

    def lineage(
        self, model: ModelProfile, format: FormatId, tokenizers: Container[str] = ()
    ) -> list["FamilyVariant"]:
        """From this node down to the first variant that applies, with these tokenizers at hand."""
        for variant in self.variants:
            usable = not variant.needs or variant.needs in tokenizers
            if usable and variant._applies(model, format):
                return [self, *variant.lineage(model, format, tokenizers)]
        return [self]

    def refitted(self, fitted: dict[str, float]) -> "FamilyVariant":
        return msgspec.structs.replace(self, fitted=fitted)

    def walk(self) -> Iterator["FamilyVariant"]:
        yield self
        for variant in self.variants:
            yield from variant.walk()

    def _applies(self, model: ModelProfile, format: FormatId) -> bool:
        return (
            (not self.family or model.family in self.family)
            and (not self.formats or format.name in self.formats)
            and re.search(self.model, model.name) is not None
        )


def resolve(lineage: list[FamilyVariant]) -> Family:
    style: dict[str, Any] = {}
    weights: dict[str, float] = {}
    margin = (0.0, 0)
    for node in lineage:
        style |= node.style
        weights |= node.prior
        margin = node.margin or margin
    for node in lineage:
        for feature, change in node.fitted.items():
            weights[feature] = weights.get(feature, 0) + change
    return Family(lineage[-1].name, msgspec.convert(style, Style), weights, *margin)


def parse_families(text: str) -> FamilyVariant:
    return msgspec.convert(yaml.safe_load(text), FamilyVariant)


@functools.cache
def load_families() -> FamilyVariant:
    return parse_families(FAMILIES_FILE.read_text(encoding="utf-8"))
