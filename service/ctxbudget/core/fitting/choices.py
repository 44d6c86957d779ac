"""Which remedy comes next, and how far it goes.

`next_step` tries the remedies in order, mildest first. Each makes the prompt smaller or is not
offered, which is why a fitting ends. None of them touches what the user has just sent.

The *ceiling* is the most that can be sent with room for the response and for our own error. A
request that the provider would take is left alone even above it, but a remedy aims below it.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.edits import (
    Edits,
    MessageEdit,
    RemedyKind,
    Replacement,
    Step,
    joined,
)
from ctxbudget.core.fitting.measured import Measured, may_be_sent, worth_sending
from ctxbudget.core.fitting.notes import Note
from ctxbudget.core.fitting.replacing import Memory, Replacer, without_reminder
from ctxbudget.core.fitting.sizing import Contents, shorten
from ctxbudget.core.fitting.summary_texts import LONGEST_SUMMARY
from ctxbudget.core.policy import Policy
from ctxbudget.core.priced import PricedMessage
from ctxbudget.core.usage import MAX_TOKENS
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict
from ctxbudget.core.verdicts.output import trusted_tokens
from ctxbudget.core.verdicts.plan import find_cuts, history_start
from ctxbudget.core.verdicts.planner import Planner
from ctxbudget.core.verdicts.sending import input_limit

# What an oversized tool result keeps, of the ceiling.
OVERSIZED_SHARE = 1 / 3
# Where a refusal is not explained by any limit that we know, the prompt shrinks to this share.
UNEXPLAINED_SHARE = 0.7
# A summary is prepared only once it would free this share of the prompt that will need it.
PREPARED_GAIN = 0.4
# The note's own words, around its sections.
FRAME_TOKENS = 130
SMALLEST_BLANKED = 64
SHORTEST_SUMMARY = 32
# Lowering the output below this would end the agent's answer before it says anything.
USEFUL_OUTPUT = 1024
_BULK = (Cause.BODY_TOO_LARGE, Cause.TOO_MANY_IMAGES, Cause.PART_TOO_LARGE)


class Messages(Protocol):
    """The whole history, as far as choosing a remedy must look into it."""

    @property
    def entries(self) -> Sequence[PricedMessage]: ...

    def contents(self, index: int) -> Contents: ...

    def earlier_note(self, keep_from: int) -> Note | None:
        """A note that the caller has kept among its messages."""


class Terms(Struct, frozen=True, kw_only=True):
    """What a fitting may do."""

    policy: Policy
    may_summarize: bool
    shortens_user_messages: bool
    chained: bool  # the history lives at the provider
    # Messages that change at every step. A summary leaves them out, so they are kept as they are.
    volatile: Sequence[int] = ()


def just_sent(entries: Sequence[PricedMessage]) -> list[int]:
    """The user's messages that the model has yet to answer."""
    found = []
    for index in reversed(range(len(entries))):
        entry = entries[index]
        begins_the_answer = index == len(entries) - 1 and not entry.calls
        if entry.role is Role.ASSISTANT and not begins_the_answer:
            break
        if entry.role is Role.USER and not entry.results:
            found.append(index)
    return found[::-1]


class Chooser:
    def __init__(self, now: Measured, messages: Messages, memory: Memory, terms: Terms) -> None:
        self._now, self._messages, self._memory, self._terms = now, messages, memory, terms
        self._edits, self._verdict, facts = now.edits, now.verdict, now.facts
        self._tokens, self._scaled = facts.measurement.tokens, facts.measurement.at_rate
        self._entries = self._entries_as_edited(memory)
        self._start = history_start(self._entries)
        earlier = now.edits.replacement
        self._kept_from = earlier.keep_from if earlier else self._start
        self._just_sent = just_sent(self._entries)
        self._protected = set() if terms.shortens_user_messages else set(self._just_sent)

        self._ceiling = self._find_ceiling()
        self._summary = max(
            SHORTEST_SUMMARY, min(terms.policy.summary_tokens, facts.budget.compact_at // 10)
        )
        stand_in = self._summary if terms.may_summarize or now.edits.holds_summary else 0
        self._replacer = Replacer(facts, terms.policy, memory)
        self._planner = Planner(
            facts,
            self._entries,
            speech=self._replacer.speech,
            stand_in=stand_in + FRAME_TOKENS,
            line=min(facts.budget.compact_at, self._ceiling),
            next_cut_at=min(input_limit(facts), self._ceiling),
        )

    def hopeless(self) -> Verdict | None:
        """The verdict where what no remedy may touch is too large by itself."""
        facts, fixed = self._now.facts, self._planner.fixed
        limit = facts.firm_hard_limit
        sent = self._scaled(sum(self._entries[index].tokens for index in self._protected))
        if may_be_sent(self._verdict) or trusted_tokens(facts, fixed + sent) < limit:
            return None
        cause = Cause.SYSTEM_AND_TOOLS_TOO_LARGE
        why = f"The system prompt and tools alone take {fixed:,} tokens"
        if trusted_tokens(facts, fixed) < limit:
            cause = Cause.TAIL_TOO_LARGE
            why = (
                f"What the user has just sent is never cut. It takes {sent:,} tokens, beside "
                f"{fixed:,} of system prompt and tools"
            )
        why += f", and the hard limit is {limit:,}."
        return Verdict(action=Action.CANNOT_FIT, cause=cause, explanation=why, max_output=0)

    def next_step(self) -> Step | None:
        """For a request that needs room, if only for passages. None where no remedy is left."""
        verdict = self._verdict
        if verdict.cause is Cause.THINKING_REFUSED:
            return self._strip_thinking()
        if may_be_sent(verdict):
            useful = min(USEFUL_OUTPUT, self._now.facts.budget.response_reserve)
            no_answer = verdict.cause is Cause.OUTPUT_EXCEEDS_ROOM and verdict.max_output < useful
            shortened = self._shorten_latest() if no_answer else None
            return shortened or self._blank_results() or self._cut(self._planner.worthwhile)
        return (
            self._remove_media()
            or self._shorten_named_part()
            or self._shorten_oversized()
            or self._shorten_latest()
            or self._blank_results()
            or self._cut(least_gain=1)
            or self._last_resort()
        )

    def after_blanking(self) -> Step | None:
        """Blanking has broken the cache already, so turns go too if it missed the target."""
        return self._cut(least_gain=1) if self._tokens > self._planner.target else None

    def cut_to_prepare(self, growth_left: int) -> int | None:
        """Where to cut once the prompt has grown by this much. None if that is not worth a call."""
        if not self._cuts:
            return None
        retain = max(0, self._retain() - growth_left)
        keep_from = self._planner.choose(self._cuts, retain, self._replacer.kept_tokens)
        gain = self._tokens - self._planner.left_by(keep_from)
        return keep_from if gain >= (self._tokens + growth_left) * PREPARED_GAIN else None

    def summary_tokens(self, keep_from: int) -> int:
        """How long a summary may be. Even an overlong one must fit beside the latest message."""
        facts = self._now.facts
        spare = facts.firm_hard_limit - self._planner.left_by(keep_from) + self._summary
        return max(SHORTEST_SUMMARY, min(self._summary, int(spare / LONGEST_SUMMARY)))

    def replacing(
        self,
        keep_from: int,
        summary: str,
        gaps: Sequence[tuple[int, int]],
        *,
        ceiling: int | None = None,
    ) -> Edits:
        """The edits with a note in place of the history before `keep_from`.

        The user's pinned words give way only to a `ceiling`, which is a last resort.
        """
        squeezed = ceiling is not None
        pinned = self._planner.pinned(keep_from, MAX_TOKENS if ceiling is None else ceiling)
        for index in self._terms.volatile:
            entry = self._entries[index]
            if index < keep_from and entry.role in (Role.USER, Role.SYSTEM) and not entry.results:
                pinned.setdefault(index, None)
        latest = max(self._replacer.speech.tokens, default=keep_from)
        # Words that stand beside the last tool results have just been sent too.
        is_new = latest == len(self._entries) - 1 and not self._terms.shortens_user_messages
        if is_new and latest in pinned:
            pinned[latest] = None

        replacement = Replacement(keep_from, (), summary, joined(gaps))
        roles = [entry.role for entry in self._entries]
        edits = self._replacer.edits(self._edits, replacement, pinned, roles)
        if squeezed or not (summary or gaps):  # in the latter case the summary is yet to come
            return edits
        # Half of the room that is left until the next cut stays free for the steps that follow.
        spare = (input_limit(self._now.facts) - self._planner.left_by(keep_from)) // 2
        return self._replacer.with_kept(edits, self._terms.volatile, spare)

    def _entries_as_edited(self, memory: Memory) -> Sequence[PricedMessage]:
        """The whole history's entries, each at the size that it would have after a cut."""
        whole = self._messages.entries
        if not self._edits.messages:
            return whole
        entries, request_from = list(whole), memory.request_from()
        for source, entry in zip(self._now.sources, self._now.entries(), strict=True):
            if source not in self._edits.messages:
                continue
            edit = self._edits.of(source)
            if (without_reminder(edit) if source < request_from else edit) != MessageEdit():
                entries[source] = replace(entry, tied_ahead=whole[source].tied_ahead)
        return entries

    def _find_ceiling(self) -> int:
        facts, verdict = self._now.facts, self._verdict
        budget, bound = facts.budget, facts.measurement.upper_bound
        assert facts.sending is not None
        most = min(facts.sending.hard_limit, facts.sending.total_limit - budget.response_reserve)
        # No edit removes the allowance for what a body does not show, so it may take only half.
        unseen = min(facts.totals.unseen, bound - self._tokens)
        ceiling = max(most - unseen, most // 2) * self._tokens // max(1, bound - unseen)
        if verdict.cause is Cause.BODY_TOO_LARGE and budget.max_body_bytes:
            share = min(1.0, budget.max_body_bytes / facts.totals.body_bytes) * UNEXPLAINED_SHARE
            return min(ceiling, int(self._tokens * share))
        if self._tokens <= ceiling and not may_be_sent(verdict):
            return int(self._tokens * UNEXPLAINED_SHARE)
        return ceiling

    @cached_property
    def _cuts(self) -> list[int]:
        """Where the history may be cut next, shallowest first."""
        if self._terms.chained:
            return []
        deepest = min(self._just_sent, default=len(self._entries))
        cuts = [cut.keep_from for cut in find_cuts(self._entries, self._scaled)]
        cuts = [cut for cut in cuts if self._kept_from < cut <= deepest]
        # An answer can follow our note as it is. A user's message needs a made-up one before it.
        answers = [cut for cut in cuts[:-1] if self._entries[cut].role is Role.ASSISTANT]
        return [*answers, *cuts[-1:]]

    def _retain(self) -> int:
        """The recent history that a summary leaves. A policy that names a size gets all of it."""
        policy, retain = self._terms.policy, self._now.facts.budget.retain_tokens
        if policy.retain_tokens is not None or policy.retain_ratio is not None:
            return retain
        return self._planner.beside_the_words(retain)

    def _strip_thinking(self) -> Step | None:
        changed = {
            index: replace(self._edits.of(index), without_thinking=True)
            for index in range(self._kept_from, len(self._entries))
            if self._entries[index].role is Role.ASSISTANT
            and not self._edits.of(index).without_thinking
        }
        return self._step(changed, RemedyKind.THINKING_STRIPPED)

    def _remove_media(self) -> Step | None:
        plan = self._verdict.plan
        changed: dict[int, MessageEdit] = {}
        for drop in plan.drop_media if plan and self._verdict.cause in _BULK else ():
            index = self._now.sources[drop.message_index]
            # The media in our note are those of the pinned messages.
            holders = [index] if index >= 0 else self._pinned_now()
            left = drop.media
            for holder in holders:
                edit, most = self._edits.of(holder), self._messages.contents(holder).media
                removed = min(left, most - edit.media_removed)
                if removed > 0 and holder not in self._protected:
                    changed[holder] = replace(edit, media_removed=edit.media_removed + removed)
                    left -= removed
        return self._step(changed)

    def _pinned_now(self) -> Sequence[int]:
        return self._edits.replacement.pinned if self._edits.replacement else ()

    def _shorten_named_part(self) -> Step | None:
        """The provider has called one message too large."""
        for part in self._verdict.shrink if self._verdict.cause is Cause.PART_TOO_LARGE else ():
            index = self._now.sources[part.message_index]
            if index >= 0 and index not in self._protected:
                own_text = not self._entries[index].results
                return self._step(self._shorten([index], part.tokens, part.target_tokens, own_text))
        return None

    def _shorten_oversized(self) -> Step | None:
        """Older results, each of which is larger than all that can be sent."""
        allowance = int(self._ceiling * OVERSIZED_SHARE)
        changed: dict[int, MessageEdit] = {}
        for index in range(self._kept_from, self._tail_from()):
            if (size := self._result_tokens(index)) > self._ceiling:
                changed |= self._shorten([index], size, allowance)
        return self._step(changed)

    def _shorten_latest(self) -> Step | None:
        """The latest results, where they could not be sent even if all else were summarised."""
        tail = range(self._tail_from(), len(self._entries))
        least = self._tokens
        if self._cuts:
            least = min(least, self._planner.left_by(tail.start))
        if least <= self._ceiling:
            return None
        results = {index: size for index in tail if (size := self._result_tokens(index))}
        typed = {
            index: self._scaled(self._entries[index].tokens)
            for index in self._just_sent
            if index not in self._protected
        }
        own_text = sum(typed.values()) > sum(results.values())
        sizes = typed if own_text else results
        tokens = sum(sizes.values())
        beside = self._ceiling - (least - tokens)
        allowance = min(int(self._ceiling * OVERSIZED_SHARE), int(beside * 0.8))
        if allowance <= 0:
            return None
        return self._step(self._shorten(list(sizes), tokens, allowance, own_text))

    def _tail_from(self) -> int:
        return self._cuts[-1] if self._cuts else self._kept_from

    def _result_tokens(self, index: int) -> int:
        return self._scaled(sum(tokens for _, tokens in self._entries[index].results))

    def _blank_results(self) -> Step | None:
        if self._terms.may_summarize or not self._cuts:
            return None
        retain = self._now.facts.budget.retain_tokens
        spared = self._memory.holders_of_records() if self._terms.policy.plans_ratio else ()
        changed = {
            index: replace(self._edits.of(index), blanked=True)
            for index in range(self._kept_from, self._planner.retaining(self._cuts, retain)[0])
            if not (self._edits.of(index).blanked or index in spared)
            and any(tokens >= SMALLEST_BLANKED for _, tokens in self._entries[index].results)
        }
        return self._step(changed, RemedyKind.RESULTS_BLANKED)

    def _cut(self, least_gain: int) -> Step | None:
        """A summary covers all but the retained history. Dropping takes no more than it must."""
        if not self._cuts:
            return None
        retain = self._retain() if self._terms.may_summarize else 2**62
        keep_from = self._planner.choose(self._cuts, retain, self._replacer.kept_tokens)
        # The pins and the summary can give way, so a cut that must be made is judged without them.
        left = self._planner.left_by(keep_from)
        if not may_be_sent(self._verdict) and not worth_sending(self._now):
            left = self._planner.fixed + self._planner.kept(keep_from) + FRAME_TOKENS
        return self._replace(keep_from) if self._tokens - left >= least_gain else None

    def _last_resort(self) -> Step | None:
        """For latest calls that are too large and cannot be shortened, or for too many pins."""
        end, earlier = len(self._entries), self._edits.replacement
        # A request that ends in the assistant's own words, or in its calls, must keep that end.
        ends_in_results = end > 0 and self._entries[-1].role is not Role.ASSISTANT
        whole = not (self._terms.chained or self._just_sent)
        if whole and ends_in_results and self._kept_from < end:
            return self._replace(end)
        if earlier is None:
            return None
        keep_from, summary, gaps = earlier.keep_from, earlier.summary, earlier.gaps
        edits = self.replacing(keep_from, summary, gaps, ceiling=self._ceiling)
        if edits == self._edits:
            return None
        return Step(RemedyKind.SHORTENED, edits, len(earlier.pinned))

    def _replace(self, keep_from: int) -> Step:
        earlier, count = self._edits.replacement, keep_from - self._start
        if self._terms.may_summarize:
            return Step(RemedyKind.SUMMARIZED, self.replacing(keep_from, "", ()), count)
        summarised = earlier or self._messages.earlier_note(keep_from)
        summary = summarised.summary if summarised else ""
        gaps = (*(earlier.gaps if earlier else ()), (self._kept_from, keep_from))
        edits = self.replacing(keep_from, summary, gaps)
        return Step(RemedyKind.TURNS_DROPPED, edits, keep_from - self._kept_from)

    def _shorten(
        self, indexes: Sequence[int], tokens: int, allowance: int, own_text: bool = False
    ) -> dict[int, MessageEdit]:
        contents = {index: self._messages.contents(index) for index in indexes}
        return shorten(self._edits, contents, tokens=tokens, allowance=allowance, own_text=own_text)

    def _step(self, changed: dict[int, MessageEdit], kind: RemedyKind | None = None) -> Step | None:
        if not changed:
            return None
        media = any(
            edit.media_removed > self._edits.of(i).media_removed for i, edit in changed.items()
        )
        kind = kind or (RemedyKind.MEDIA_REMOVED if media else RemedyKind.SHORTENED)
        return Step(kind, self._edits.with_messages(changed), len(changed))
