"""Regenerates the model tables and their licence notice from two public catalogues.

    pip install --no-deps --target /tmp/catalogues litellm genai-prices
    python service/scripts/generate_catalogue.py /tmp/catalogues

Their files are read as data: importing litellm would fetch a price map from the network.
"""

import argparse
import ast
import csv
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

import msgspec

from ctxbudget.models.hosts import host_name, maker_of
from ctxbudget.models.names import CLOSED_FAMILIES, family_of, respell, undated
from ctxbudget.models.tables import TokenLimits, assumed_on

CATALOGUE = Path(__file__).parent.parent / "ctxbudget" / "models" / "data"

# Hosts that serve a model as its maker means it to be served, besides the one in hosts.yaml.
OTHER_MAKERS = {
    "gemini": {"vertex_ai"},
    "nova": {"bedrock"},
    "unknown": {"ai21", "cohere", "meta", "minimax", "perplexity", "xiaomi_mimo"},
}
# Outside the known families, only names that cannot be mistaken for a deployment's are listed.
OTHER_LINES = re.compile(
    r"(?:command|ernie|granite|hermes|jamba|mimo|minimax|muse|nemotron|palmyra|phi|titan)-|sonar"
)
NOT_CHAT = re.compile(r"embed|rerank|moderation|whisper|transcribe|-ocr")
# litellm gives these input caps in place of the windows that they belong to.
OPENAI_WINDOW_BY_INPUT_CAP = {272_000: 400_000, 922_000: 1_050_000}


class Listing(NamedTuple):
    host: str
    spelling: str
    window: int
    input_cap: int | None = None
    output_cap: int | None = None


class Correction(msgspec.Struct, forbid_unknown_fields=True):
    host: str
    models: list[str]
    source: str
    context_window: int | None = None
    input_cap: int | None = None
    output_cap: int | None = None


class Tables(NamedTuple):
    models: dict[str, TokenLimits]
    by_host: dict[tuple[str, str], TokenLimits]


def read_corrections() -> list[Correction]:
    return msgspec.yaml.decode((CATALOGUE / "corrections.yaml").read_bytes(), type=list[Correction])


def read_litellm(packages: Path) -> Iterator[Listing]:
    path = packages / "litellm" / "model_prices_and_context_window_backup.json"
    for name, entry in json.loads(path.read_bytes()).items():
        window, output = entry.get("max_input_tokens"), entry.get("max_output_tokens")
        # Gemini's models for images are chatted with too, and have far smaller windows.
        draws = entry.get("mode") == "image_generation" and "gemini" in name
        if not window or not (draws or entry.get("mode") in ("chat", "responses")):
            continue
        host = host_name(re.sub(r"-\w+[-_]models$", "", entry["litellm_provider"]))
        # These figures are one machine's setting, and not the model's.
        if host == "ollama" and not name.endswith("cloud"):
            continue
        spelling, input_cap = respell(name.lower()), None
        if family_of(spelling) == "openai" and window in OPENAI_WINDOW_BY_INPUT_CAP:
            window, input_cap = OPENAI_WINDOW_BY_INPUT_CAP[window], window
        # An output figure as large as the window only repeats it.
        output_cap = int(output) if output and output < 0.95 * window else None
        yield Listing(host, spelling, int(window), input_cap, output_cap)


def read_genai_prices(packages: Path) -> Iterator[Listing]:
    def calls(tree: ast.AST, name: str) -> Iterator[tuple[ast.Call, dict[str | None, object]]]:
        for node in ast.walk(tree):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name:
                yield node, {word.arg: getattr(word.value, "value", None) for word in node.keywords}

    module = ast.parse((packages / "genai_prices" / "data.py").read_bytes())
    for node, provider in calls(module, "Provider"):
        for _, model in calls(node, "ModelInfo"):
            if isinstance(window := model.get("context_window"), int):
                yield Listing(
                    host_name(str(provider["id"])), respell(str(model["id"]).lower()), window
                )


def corrected(listings: Iterable[Listing], corrections: Iterable[Correction]) -> list[Listing]:
    replacements = {
        (each.host, name): Listing(
            each.host, name, each.context_window, each.input_cap, each.output_cap
        )
        for each in corrections
        for name in each.models
        if each.context_window
    }
    kept = [each for each in listings if (each.host, undated(each.spelling)) not in replacements]
    return [*kept, *replacements.values()]


def within(window: int, input_cap: int | None, output_cap: int | None) -> TokenLimits:
    caps = (cap if cap and cap < window else None for cap in (input_cap, output_cap))
    return TokenLimits(window, *caps)


def highest(listings: Sequence[Listing]) -> TokenLimits:
    """One host's limits. They rise over time, so the higher of two is taken as the newer."""
    window = max(each.window for each in listings)
    # Where one figure plus its output makes up the window, that figure is the input cap.
    input_caps = [each.input_cap or 0 for each in listings if each.window == window] + [
        each.window for each in listings if each.window + (each.output_cap or math.inf) == window
    ]
    return within(window, max(input_caps), max(each.output_cap or 0 for each in listings))


def by_host(name: str, listings: Iterable[Listing]) -> dict[str, TokenLimits]:
    """Each host's limits for a name. Its listing of that very name wins over those of snapshots."""
    grouped = defaultdict(list)
    for listing in listings:
        grouped[listing.host].append(listing)
    return {
        host: highest([each for each in own if each.spelling == name] or own)
        for host, own in grouped.items()
    }


def settle(family: str, hosts: dict[str, TokenLimits]) -> TokenLimits:
    """A model's limits in general: its maker's, or failing those the hosts' middle window."""
    makers = [maker_of(family), *sorted(OTHER_MAKERS.get(family, ()))]
    own = next((hosts[maker] for maker in makers if maker in hosts), None)
    middle = median_high(each.context_window for each in hosts.values())
    if family not in CLOSED_FAMILIES:
        # A maker's figure far below the usual one is left over from a service that has since grown.
        return own if own and own.context_window > 0.9 * middle else TokenLimits(middle)
    window, input_cap, output_cap = own or TokenLimits(middle)
    alike = [each for each in hosts.values() if each.context_window == window]
    return within(
        window,
        (input_cap or max(each.input_cap or 0 for each in alike)) if family == "openai" else None,
        # Hosts often list a default as the cap, and too low a cap would cut answers short.
        output_cap or max(each.output_cap or 0 for each in hosts.values()),
    )


def completed(own: TokenLimits, assumed: TokenLimits) -> TokenLimits:
    """A host's limits, with the general ones for the caps that it does not state."""
    window, input_cap, output_cap = own
    if output_cap and window + output_cap == assumed.context_window:
        window, input_cap = assumed.context_window, window
    # A figure this far below the maker's is a request's default, listed in place of the cap.
    if output_cap and output_cap * 4 < (assumed.output_cap or 0):
        output_cap = None
    return within(window, input_cap or assumed.input_cap, output_cap or assumed.output_cap)


def models_of(name: str, listings: list[Listing]) -> Iterator[tuple[str, dict[str, TokenLimits]]]:
    """A name, then each snapshot that the maker limits more tightly, with their hosts."""
    hosts = by_host(name, listings)
    yield name, hosts
    maker = maker_of(family_of(name))
    for snapshot in {each.spelling for each in listings if each.host == maker} - {name}:
        its_hosts = by_host(snapshot, [each for each in listings if each.spelling == snapshot])
        pairs = zip(its_hosts[maker], hosts[maker], strict=True)
        if any(its and usual and its < 0.9 * usual for its, usual in pairs):
            yield snapshot, its_hosts


def build_tables(listings: Iterable[Listing], corrections: Sequence[Correction] = ()) -> Tables:
    by_model = defaultdict(list)
    for listing in corrected(listings, corrections):
        by_model[undated(listing.spelling)].append(listing)
    tables = Tables({}, {})
    for base, everyone in by_model.items():
        family = family_of(base)
        if NOT_CHAT.search(base) or (family == "unknown" and not OTHER_LINES.match(base)):
            continue
        for name, hosts in models_of(base, everyone):
            tables.models[name] = general = settle(family, hosts)
            for host, own in hosts.items():
                assumed = assumed_on(host, name, general)
                if (limits := completed(own, assumed or general)) != assumed:
                    tables.by_host[host, name] = limits
    return tables


def write_table(name: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with (CATALOGUE / name).open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([columns, *rows])


def write_notice(packages: Path) -> None:
    parts = [
        "models.csv and host_models.csv are derived from the model catalogues of these packages.\n"
    ]
    for package in sorted(distributions(path=[str(packages)]), key=lambda each: each.name):
        licence = package.read_text("licenses/LICENSE")
        parts.append(f"== {package.name} {package.version} ==\n\n{licence}")
    (CATALOGUE / "NOTICE").write_text("\n".join(parts), "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description="Regenerate the model table.")
    parser.add_argument("packages", type=Path, help="a folder holding litellm and genai-prices")
    packages = parser.parse_args().packages
    listings = [*read_litellm(packages), *read_genai_prices(packages)]
    models, hosts = build_tables(listings, read_corrections())
    columns = TokenLimits._fields
    write_table("models.csv", ["name", *columns], ([n, *models[n]] for n in sorted(models)))
    write_table(
        "host_models.csv",
        ["host", "name", *columns],
        ([*key, *hosts[key]] for key in sorted(hosts)),
    )
    write_notice(packages)
    print(f"{len(models)} models, and {len(hosts)} rows where a host differs")


if __name__ == "__main__":
    main()
