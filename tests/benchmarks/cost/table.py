"""A target is what we aim for, and is never moved to what was measured.

Where a target is missed, or is within the noise of a shared machine, the row has a guard as well: a
looser limit that only a regression breaks. The guard then decides whether the run fails.
"""

from typing import NamedTuple

HEADER = "| Work | Measured | Beside | Target | Met | Regression guard |\n" + "|---" * 6 + "|"


class Most(NamedTuple):
    """The limits on a ratio."""

    target: float
    guard: float | None = None


class Row(NamedTuple):
    work: str
    measured: str
    beside: str = ""
    target: str = ""
    met: bool | None = None
    guard: str = ""
    guard_held: bool | None = None

    @property
    def fails(self):
        return (self.guard_held if self.guard else self.met) is False

    def __str__(self):
        met = {True: "yes", False: "**missed**", None: ""}[self.met]
        guard = self.guard + {True: ", held", False: ", **broken**", None: ""}[self.guard_held]
        return f"| {' | '.join((self.work, self.measured, self.beside, self.target, met, guard))} |"


def ratio_row(work, ours, other, theirs, most, unit="ms"):
    ratio = ours / theirs
    beside = f"{ratio:.2f} x {other} ({figure(theirs)} {unit})"
    row = Row(work, f"{figure(ours)} {unit}", beside, f"{most.target:g} x", ratio <= most.target)
    if most.guard is None:
        return row
    return row._replace(guard=f"{most.guard:g} x", guard_held=ratio <= most.guard)


def figure(value):
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"
