"""Which remedy comes next, and how far it goes.

Every edit of the history breaks the provider's prompt cache, so one that is made goes far enough
for many steps to follow it. Three sizes of the prompt decide how far:

| Size | Meaning |
|---|---|
| ceiling | the most that can be sent, with room for the response and for our own error |
| line | where the verdict turns to COMPACT |
| target | what a cut aims to leave: 60% of the way from the fixed part to the line |

`next_step` tries the remedies in order, mildest first. Each makes the prompt smaller or is not
offered, which is why a fitting ends.
"""

from collections.abc import Callable, Sequence
from itertools import accumulate

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.edits import Edits, MessageEdit, RemedyKind, Replacement, Step
from ctxbudget.core.fitting.pins import Pins
from ctxbudget.core.fitting.sizing import Contents, shorten
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict, VerdictInput
from ctxbudget.core.verdicts.plan import find_cuts, history_start

TARGET_SHARE = 0.6
# Of the room between the fixed part and the line, what the pinned messages may take together.
PINNED_SHARE = 0.4
# What an oversized tool result keeps, of the ceiling.
OVERSIZED_SHARE = 1 / 3
# Where a refusal is not explained by any limit that we know, the prompt shrinks to this share.
UNEXPLAINED_SHARE = 0.7
# A compaction that is not forced must free this much of the line.
WORTHWHILE_SHARE = 0.05
# The words around a summary, and the short messages that keep the roles alternating.
FRAME_TOKENS = 110
SMALLEST_BLANKED = 64
# Lowering the output below this would end the agent's answer before it says anything.
USEFUL_OUTPUT = 1024


class Measured(Struct, frozen=True, kw_only=True):
    """The request with some edits made, as Decide sees it."""

    facts: VerdictInput
    verdict: Verdict
    entries: Sequence[PricedMessage]
    sources: Sequence[int]  # for each entry, its index in the request as it was sent, or -1
    body_bytes: int


class FitInput(Struct, frozen=True, kw_only=True):
    edits: Edits
    now: Measured
    # The same without the replacement, so that its entries have the indexes that edits use.
    uncut: Measured
    contents: Callable[[int], Contents]
    own_text: Callable[[int], str]
    summary_tokens: int
    may_summarize: bool
    chained: bool  # the history lives at the provider
    provider_can_truncate: bool


def may_be_sent(verdict: Verdict) -> bool:
    return verdict.action <= Action.REDUCE_OUTPUT or verdict.cause is Cause.THRESHOLD_REACHED


def worth_sending(measured: Measured) -> bool:
    """Once no remedy is left: only our allowance for error is over a limit, and not the count."""
    facts, verdict = measured.facts, measured.verdict
    only_doubt = verdict.cause is Cause.HARD_LIMIT_EXCEEDED
    return may_be_sent(verdict) or (
        only_doubt and facts.measurement.tokens < facts.budget.hard_limit
    )


def summary_size(policy_tokens: int, facts: VerdictInput) -> int:
    """How long a summary is asked to be."""
    return max(32, min(policy_tokens, facts.budget.compact_at // 10))


def next_step(given: FitInput) -> Step | None:
    """None where the request is ready, or where no remedy is left."""
    verdict, edits = given.now.verdict, given.edits
    if verdict.cause is Cause.THINKING_REFUSED and not edits.strip_all_thinking:
        return Step(RemedyKind.THINKING_STRIPPED, replace(edits, strip_all_thinking=True), 0)
    if verdict.cause is Cause.SYSTEM_AND_TOOLS_TOO_LARGE:
        return None
    if verdict.action is Action.CONTINUE and not _blanked_only(edits):
        return None
    chooser = _Chooser(given)
    if verdict.action <= Action.REDUCE_OUTPUT:
        useful = min(USEFUL_OUTPUT, given.now.facts.budget.response_reserve)
        if verdict.cause is Cause.OUTPUT_EXCEEDS_ROOM and verdict.max_output < useful:
            return chooser.shorten_results()
        return chooser.cut() if _blanked_only(edits) and chooser.tokens > chooser.target else None
    return (
        chooser.remove_media()
        or chooser.shorten_named_part()
        or chooser.shorten_results()
        or chooser.blank_results()
        or chooser.cut()
        or (None if may_be_sent(verdict) else chooser.cut_everything())
    )


def _blanked_only(edits: Edits) -> bool:
    return not edits.replacement and any(each.blanked for each in edits.messages.values())


class _Chooser:
    def __init__(self, given: FitInput) -> None:
        self.given, self.edits, self.entries = given, given.edits, given.uncut.entries
        facts, uncut = given.now.facts, given.uncut.facts.measurement
        self.tokens, self.uncut_tokens, self.scaled = (
            facts.measurement.tokens,
            uncut.tokens,
            uncut.scaled,
        )
        self.fixed = uncut.hidden + uncut.scaled(facts.totals.fixed)
        self.ceiling = self._ceiling()
        self.line = min(facts.budget.compact_at, self.ceiling)
        self.room = max(0, self.line - self.fixed)
        self.target = self.fixed + int(self.room * TARGET_SHARE)
        self.summary = given.summary_tokens if given.may_summarize else 0

        self.start = history_start(self.entries)
        self.kept_from = self.edits.replacement.keep_from if self.edits.replacement else self.start
        self.sums = [0, *accumulate(entry.tokens for entry in self.entries)]
        cuts = [] if given.chained else find_cuts(self.entries, self.scaled)
        self.cuts = [cut.keep_from for cut in cuts if cut.keep_from > self.kept_from]
        allowance = int(self.room * PINNED_SHARE)
        self.pins = Pins(
            self.entries, own_text=given.own_text, scaled=self.scaled, allowance=allowance
        )

    def _ceiling(self) -> int:
        now = self.given.now
        budget, measurement = now.facts.budget, now.facts.measurement
        most = min(budget.hard_limit, budget.total_limit - budget.response_reserve)
        # No edit removes the allowance for what a body does not show, so it may take only half.
        unseen = min(now.facts.totals.unseen, measurement.upper_bound - self.tokens)
        ceiling = (
            max(most - unseen, most // 2) * self.tokens // max(1, measurement.upper_bound - unseen)
        )
        if now.verdict.cause is Cause.BODY_TOO_LARGE and budget.max_body_bytes:
            share = min(1.0, budget.max_body_bytes / now.body_bytes) * UNEXPLAINED_SHARE
            return min(ceiling, int(self.tokens * share))
        if (
            self.tokens <= ceiling
            and now.verdict.action > Action.REDUCE_OUTPUT
            and not may_be_sent(now.verdict)
        ):
            return int(self.tokens * UNEXPLAINED_SHARE)
        return ceiling

    def remove_media(self) -> Step | None:
        now, edits = self.given.now, self.edits
        if now.verdict.cause not in (
            Cause.BODY_TOO_LARGE,
            Cause.TOO_MANY_IMAGES,
            Cause.PART_TOO_LARGE,
        ):
            return None
        changed = {}
        for drop in now.verdict.plan.drop_media if now.verdict.plan else ():
            if (index := now.sources[drop.message_index]) >= 0:
                edit, most = edits.of(index), self.given.contents(index).media
                if (removed := min(edit.media_removed + drop.media, most)) > edit.media_removed:
                    changed[index] = replace(edit, media_removed=removed)
        return self._step(changed)

    def shorten_named_part(self) -> Step | None:
        """The provider has called one message too large."""
        now = self.given.now
        for part in now.verdict.shrink if now.verdict.cause is Cause.PART_TOO_LARGE else ():
            if (index := now.sources[part.message_index]) >= 0:
                own_text = not self.entries[index].results
                return self._step(self._shorten([index], part.tokens, part.target_tokens, own_text))
        return None

    def shorten_results(self) -> Step | None:
        """Results that could not be sent even if all else were summarised."""
        tail_from = self.cuts[-1] if self.cuts else self.kept_from
        sizes = {
            index: self.scaled(sum(tokens for _, tokens in self.entries[index].results))
            for index in range(self.kept_from, len(self.entries))
        }
        allowance = int(self.ceiling * OVERSIZED_SHARE)
        for index in range(self.kept_from, tail_from):
            if sizes[index] > self.ceiling and (
                step := self._step(self._shorten([index], sizes[index], allowance))
            ):
                return step
        latest = [index for index, size in sizes.items() if size and index >= tail_from]
        tokens = sum(sizes[index] for index in latest)
        least = min(self.tokens, self._left_by(tail_from)) if self.cuts else self.tokens
        if least <= self.ceiling:
            return None
        allowance = min(allowance, int((self.ceiling - (least - tokens)) * 0.8))
        return self._step(self._shorten(latest, tokens, allowance)) if allowance > 0 else None

    def blank_results(self) -> Step | None:
        if self.given.may_summarize or not self.cuts:
            return None
        changed = {
            index: replace(self.edits.of(index), blanked=True)
            for index in range(self.kept_from, self._retaining()[0])
            if not self.edits.of(index).blanked
            and any(tokens >= SMALLEST_BLANKED for _, tokens in self.entries[index].results)
        }
        return self._step(changed, RemedyKind.RESULTS_BLANKED)

    def cut(self) -> Step | None:
        """A summary covers all but the retained history. Dropping takes no more than it must."""
        if not self.cuts:
            return None
        cuts = self._retaining() if self.given.may_summarize else self.cuts
        return self._replace(
            next((cut for cut in cuts if self._left_by(cut) <= self.target), cuts[-1])
        )

    def cut_everything(self) -> Step | None:
        """The last resort, for latest messages that are too large and cannot be shortened."""
        if self.given.chained:
            if self.edits.provider_truncates or not self.given.provider_can_truncate:
                return None
            return Step(RemedyKind.TURNS_DROPPED, replace(self.edits, provider_truncates=True), 0)
        end = len(self.entries)
        if self.kept_from >= end:
            return self._step(self._shorten_pinned(end, self.pins.allowance // 2))
        # A request that ends in the assistant's own words, or in its calls, must keep that end.
        return None if self.entries[-1].role is Role.ASSISTANT else self._replace(end)

    def _retaining(self) -> list[int]:
        """The deepest cut that keeps the policy's recent history, and those deeper still."""
        retain, total = self.given.now.facts.budget.retain_tokens, self.sums[-1]
        keeping = sum(self.scaled(total - self.sums[cut]) >= retain for cut in self.cuts)
        return self.cuts[max(0, keeping - 1) :]

    def _left_by(self, keep_from: int) -> int:
        """The most that the prompt will take after this cut."""
        freed = self.scaled(self.sums[keep_from] - self.sums[self.start])
        pinned = self.pins.tokens_before(keep_from)
        return self.uncut_tokens - freed + pinned + self.summary + FRAME_TOKENS

    def _replace(self, keep_from: int) -> Step | None:
        forced = not may_be_sent(self.given.now.verdict) or _blanked_only(self.edits)
        if self.tokens - self._left_by(keep_from) <= (
            0 if forced else self.line * WORTHWHILE_SHARE
        ):
            return None
        earlier = self.edits.replacement
        summarize = self.given.may_summarize
        # A summariser reads an earlier fitting's summary as part of the history.
        carried = "" if summarize else self.pins.earlier_summary(keep_from)
        summary = earlier.summary if earlier else carried
        replacement = Replacement(
            keep_from=keep_from,
            pinned=self.pins.before(keep_from),
            summary=summary,
            dropped=not summarize or bool(earlier and earlier.dropped),
        )
        edits = self.edits.with_messages(self._shorten_pinned(keep_from, self.pins.allowance))
        kind = RemedyKind.SUMMARIZED if summarize else RemedyKind.TURNS_DROPPED
        return Step(kind, replace(edits, replacement=replacement), keep_from - self.start)

    def _shorten_pinned(self, keep_from: int, allowance: int) -> dict[int, MessageEdit]:
        changed: dict[int, MessageEdit] = {}
        for index, tokens, cap in self.pins.sizes(keep_from, allowance):
            changed |= self._shorten([index], tokens, cap, own_text=True)
        return changed

    def _shorten(
        self, indexes: Sequence[int], tokens: int, allowance: int, own_text: bool = False
    ) -> dict[int, MessageEdit]:
        contents = {index: self.given.contents(index) for index in indexes}
        return shorten(self.edits, contents, tokens=tokens, allowance=allowance, own_text=own_text)

    def _step(self, changed: dict[int, MessageEdit], kind: RemedyKind | None = None) -> Step | None:
        if not changed:
            return None
        media = any(
            edit.media_removed > self.edits.of(i).media_removed for i, edit in changed.items()
        )
        kind = kind or (RemedyKind.MEDIA_REMOVED if media else RemedyKind.SHORTENED)
        return Step(kind, self.edits.with_messages(changed), len(changed))
