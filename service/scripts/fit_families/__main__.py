"""Usage, from service/: python -m scripts.fit_families RECORDINGS [--exact] [--write]"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import msgspec
import yaml

from ctxbudget.models.families import FAMILIES_FILE, FamilyVariant, parse_families
from ctxbudget.pricing.tokenizers import installed_tokenizers
from scripts.fit_families.samples import Run, Sample, read_runs, read_texts
from scripts.fit_families.scoring import (
    Margin,
    covers,
    fit_margin,
    predicted_growth,
    relative_error,
)
from scripts.fit_families.validation import Fits, Predictor

_HEADER = """\
# Model families; pricing/README.md explains the keys.
# scripts/fit_families writes `fitted` and `margin`, and keeps no comments: use `note`.
"""


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m scripts.fit_families")
    parser.add_argument("recordings", type=Path, help="holds text.jsonl.gz and runs.jsonl.gz")
    parser.add_argument("--write", action="store_true", help="update the families file")
    parser.add_argument("--exact", action="store_true", help="count Claude with ctok")
    parser.add_argument("--families", type=Path, default=Path(str(FAMILIES_FILE)))
    arguments = parser.parse_args()
    tokenizers = installed_tokenizers() if arguments.exact else frozenset()
    if arguments.exact and "claude-3" not in tokenizers:
        parser.error("--exact needs the exact extra, on Python 3.12 or later")
    try:
        families = parse_families(arguments.families.read_text(encoding="utf-8"))
        texts = read_texts(arguments.recordings, families, tokenizers)
        runs = read_runs(arguments.recordings, families, tokenizers)
    except OSError as error:
        parser.error(str(error))

    fits = Fits(families, texts, runs)
    cold = [*texts, *(step for run in runs if not run.partial for step in run.steps)]
    margins = _fit_margins(families, fits, cold)
    _print_figures(fits, texts, runs)
    _print_families(families, fits, texts, margins)
    _print_coverage(families, fits, cold, margins)

    if arguments.write:
        # A family that these recordings say nothing about keeps what it had.
        recorded = {sample.lineage[1] for sample in (*texts, *(run.steps[0] for run in runs))}
        for family in families.variants:
            for node in family.walk() if family.name in recorded else ():
                node.fitted = dict(sorted(fits.fitted.get(node.name, {}).items()))
                node.margin = margins.get(node.name)
        data = msgspec.json.decode(msgspec.json.encode(families))
        text = yaml.safe_dump(data, sort_keys=False, default_flow_style=None, width=92)
        arguments.families.write_text(_HEADER + text, encoding="utf-8")


def _fit_margins(families: FamilyVariant, fits: Fits, cold: Sequence[Sample]) -> dict[str, Margin]:
    """From left-out errors, since those are the ones that new traffic will see."""
    owners = {lineage: _margin_owner(families, lineage) for lineage in {s.lineage for s in cold}}
    return {
        node.name: fit_margin(
            [fits.left_out(sample) for sample in cold if owners[sample.lineage] == node.name],
            node.least_margin,
        )
        for node in families.walk()
        if node.least_margin is not None
    }


def _margin_owner(families: FamilyVariant, lineage: tuple[str, ...]) -> str:
    owners = {node.name for node in families.walk() if node.least_margin is not None}
    return next(name for name in reversed(lineage) if name in owners)


def _print_figures(fits: Fits, texts: Sequence[Sample], runs: Sequence[Run]) -> None:
    print(f"{'':12}{'cold':>10}{'cold runs':>12}{'growth':>10}")
    predictors: dict[str, Predictor] = {"fitted": fits.on_everything, "left out": fits.left_out}
    for label, predict in predictors.items():
        whole = [predict(step) for run in runs if not run.partial for step in run.steps]
        growth = [o for run in runs for o in predicted_growth([predict(s) for s in run.steps])]
        print(
            f"{label:12}{relative_error([predict(sample) for sample in texts]):10.2%}"
            f"{relative_error(whole):12.2%}{relative_error(growth):10.2%}"
        )


def _print_families(
    families: FamilyVariant, fits: Fits, texts: Sequence[Sample], margins: dict[str, Margin]
) -> None:
    print(f"\n{'cold':17}{'steps':>7}{'tokens':>11}{'fitted':>9}{'left out':>10}  margin")
    for name, (share, floor) in margins.items():
        own = [sample for sample in texts if _margin_owner(families, sample.lineage) == name]
        if not own:
            continue
        print(
            f"{name:17}{len(own):7,}{sum(sample.reported for sample in own):11,}"
            f"{relative_error([fits.on_everything(sample) for sample in own]):9.1%}"
            f"{relative_error([fits.left_out(sample) for sample in own]):10.1%}"
            f"  {share:.0%} + {floor}"
        )


def _print_coverage(
    families: FamilyVariant, fits: Fits, cold: Sequence[Sample], margins: dict[str, Margin]
) -> None:
    owners = {lineage: _margin_owner(families, lineage) for lineage in {s.lineage for s in cold}}
    fitted = sum(covers(margins[owners[s.lineage]], fits.on_everything(s)) for s in cold)
    left_out = 0
    for group in {sample.group for sample in cold}:
        others = _fit_margins(families, fits, [s for s in cold if s.group != group])
        own = (sample for sample in cold if sample.group == group)
        left_out += sum(covers(others[owners[s.lineage]], fits.left_out(s)) for s in own)
    print(
        f"\nThe margin holds for {fitted / len(cold):.1%} of {len(cold):,} cold steps, "
        f"and for {left_out / len(cold):.1%} with weights and margins left out."
    )


if __name__ == "__main__":
    main()
