"""The accuracy figures of a set of played steps."""

from collections import Counter, defaultdict
from statistics import median

from ctxbudget.core.stored.state import Rejection, Source
from ctxbudget.replay.player import Played
from ctxbudget.replay.recording import OPAQUE_FLAGS, Recording

TITLES = {
    "cold": "cold",
    "cold_runs": "cold runs",
    "growth": "growth",
    "media": "media",
    "follow_up_growth": "growth in conversations",
    "cold_bound_holds": "bound holds, cold",
    "anchored_bound_holds": "bound holds, anchored",
    "anchored_bound_excess": "bound above tokens, median",
    "implausible": "reports called implausible",
}


class Figures:
    def __init__(self) -> None:
        self.steps = 0
        self.unscored = 0
        self._above: Counter[str] = Counter()
        self._below: Counter[str] = Counter()
        self._series: dict[str, list[float]] = defaultdict(list)

    def add(self, recording: Recording, played: Played) -> None:
        self.steps += 1
        if not played.flags.isdisjoint(OPAQUE_FLAGS):
            self.unscored += 1
            return
        truth, cold, warm = played.true_tokens, played.cold, played.warm
        if "partial_request" not in played.flags:
            self._share("cold_bound_holds", truth <= cold.upper_bound, 1)
            if "inline_media" in played.flags:
                self._series["media"].append(abs(cold.tokens - truth) / truth)
            else:
                name = "cold_runs" if recording.is_run else "cold"
                self._share(name, abs(cold.tokens - truth), truth)
        self._share("implausible", played.rejection is Rejection.IMPLAUSIBLE, 1)
        if played.true_growth is not None:
            name = "growth" if recording.is_run else "follow_up_growth"
            self._share(name, abs(warm.tokens - truth), abs(played.true_growth))
        if warm.source is Source.ANCHORED:
            self._share("anchored_bound_holds", truth <= warm.upper_bound, 1)
            self._series["anchored_bound_excess"].append(warm.upper_bound / warm.tokens - 1)

    def result(self) -> dict[str, float | None]:
        found = {name: self._above[name] / whole for name, whole in self._below.items() if whole}
        found |= {name: median(values) for name, values in self._series.items()}
        return {"steps": self.steps, "unscored": self.unscored} | {n: found.get(n) for n in TITLES}

    def _share(self, name: str, part: int, whole: int) -> None:
        self._above[name] += part
        self._below[name] += whole
