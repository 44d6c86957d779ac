"""Fits the tokens that frame each piece of media, and prints how well whole steps are priced.

    python service/scripts/fit_media.py RECORDINGS [--write] [--worst N]

Reads RECORDINGS/media.jsonl.gz. Run it again after the text families are refitted.
"""

import argparse
import gzip
import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

from ctxbudget.core.conversation import Block, Format, Media, ToolResult
from ctxbudget.formats import open_request
from ctxbudget.models import lookup
from ctxbudget.models.media_rules import UNITS
from ctxbudget.pricing import Meter, choose_estimator
from ctxbudget.pricing.media import price_by_rule

OVERHEADS = Path(__file__).parent.parent / "ctxbudget" / "models" / "data" / "overheads.json"

Overheads = dict[str, dict[str, int]]


class Step(NamedTuple):
    source: str
    model: str
    rule: str
    true: int
    bare: int  # the price with no overheads
    allowance: int
    units: dict[str, int]
    has_tools: bool

    def price(self, overheads: Overheads) -> int:
        each = overheads.get(self.rule, {})
        return self.bare + sum(each.get(unit, 0) * count for unit, count in self.units.items())


def media_in(blocks: Iterable[Block]) -> Iterator[Media]:
    for block in blocks:
        if isinstance(block, Media):
            yield block
        elif isinstance(block, ToolResult):
            yield from media_in(block.blocks)


def measure(source: str, step: dict[str, Any], meter: Meter) -> Step:
    model, format = lookup(step["model"]), Format[step["format"].upper().replace("-", "_")]
    prompt = open_request(format, json.dumps(step["request"]).encode())
    totals = meter.start("fit", choose_estimator("family", model), prompt).run().totals
    rule = model.media_rule(format)
    media = [
        piece
        for index in range(prompt.message_count)
        for piece in media_in(prompt.parse_message(index).blocks)
    ]

    def price(overheads: dict[str, int]) -> int:
        trial = replace(rule, overheads=overheads)
        return sum(price_by_rule(piece, trial).tokens for piece in media)

    unframed = price({})
    units = {unit: count for unit in UNITS if (count := price({unit: 1}) - unframed)}
    bare = totals.local - sum(rule.overheads.get(unit, 0) * count for unit, count in units.items())
    allowance = totals.margin + totals.unseen
    has_tools = totals.breakdown.tool_schemas > 0
    return Step(
        source, model.name, rule.name, step["input_tokens"], bare, allowance, units, has_tools
    )


def fit(steps: Iterable[Step]) -> Overheads:
    """Each overhead is the median shortfall over the distinct steps that hold only its unit."""
    groups = defaultdict(list)
    for step in steps:
        # Unknown models share nothing but their rule.
        if len(step.units) == 1 and step.rule != "unknown":
            groups[step.rule, *step.units].append(step)
    overheads: Overheads = defaultdict(dict)
    for (rule, unit), group in sorted(groups.items()):
        # The error in pricing tools would drown an overhead of a few tokens.
        cleanest = [step for step in group if not step.has_tools] or group
        distinct = {(step.model, step.true): step for step in cleanest}.values()
        tokens = round(median((step.true - step.bare) / step.units[unit] for step in distinct))
        if tokens > 0:
            overheads[rule][unit] = tokens
    return overheads


def print_row(title: str, priced: list[tuple[Step, int]]) -> None:
    errors = [abs(price - step.true) / step.true for step, price in priced]
    ninetieth = quantiles(errors, n=10)[-1] if len(errors) >= 10 else max(errors)
    covered = sum(step.true <= price + step.allowance for step, price in priced) / len(priced)
    print(f"{title:<24}{len(priced):>6}{median(errors):>9.1%}{ninetieth:>9.1%}{covered:>10.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Fit and score the media overheads.")
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--write", action="store_true", help="replace the bundled overheads")
    parser.add_argument("--worst", type=int, default=0, metavar="N", help="list the worst steps")
    arguments = parser.parse_args()

    meter = Meter(cache_bytes=1 << 24)
    with gzip.open(arguments.recordings / "media.jsonl.gz") as lines:
        rows = map(json.loads, lines)
        steps = [measure(row["source"], step, meter) for row in rows for step in row["steps"]]
    overheads = fit(steps)
    without = {
        source: fit(step for step in steps if step.source != source)
        for source in {step.source for step in steps}
    }
    fitted = [(step, step.price(overheads)) for step in steps]

    print(f"{'relative error':<24}{'steps':>6}{'median':>9}{'90th':>9}{'in bound':>10}")
    print_row("all", fitted)
    print_row("each source left out", [(step, step.price(without[step.source])) for step in steps])
    print_row("no overheads", [(step, step.bare) for step in steps])
    for rule in sorted({step.rule for step in steps}):
        print_row(f"  {rule}", [pair for pair in fitted if pair[0].rule == rule])
    distinct = {(" ".join([step.model, *step.units]), step.true, price) for step, price in fitted}
    worst = sorted(distinct, key=lambda row: -abs(row[2] / row[1] - 1))
    for what, true, price in worst[: arguments.worst]:
        print(f"{what}: true {true}, priced {price}")
    if arguments.write:
        OVERHEADS.write_text(json.dumps(overheads, indent=2) + "\n", "utf-8")


if __name__ == "__main__":
    main()
