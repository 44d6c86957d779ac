"""A prompt that is past a line, as the verdict sees it: what can be cut, and what that gains."""

from ctxbudget.core.conversation import Role
from ctxbudget.core.policy import share
from ctxbudget.core.priced import Notice
from ctxbudget.core.verdicts import shrinking
from ctxbudget.core.verdicts.answers import Action, Cause, Verdict, VerdictInput
from ctxbudget.core.verdicts.compactions import MAX_ROUNDS
from ctxbudget.core.verdicts.output import allowed_output
from ctxbudget.core.verdicts.pins import Speech
from ctxbudget.core.verdicts.plan import (
    Cut,
    Plan,
    Room,
    draw_plan,
    find_cuts,
    history_start,
)
from ctxbudget.core.verdicts.planner import WORTHWHILE, Planner
from ctxbudget.core.verdicts.shrinking import Shrink

# No summary is shorter than this, so cutting less cannot help.
SHORTEST_SUMMARY = 128


class History:
    """Sizes are in the provider's tokens."""

    def __init__(self, facts: VerdictInput) -> None:
        self.facts, totals = facts, facts.totals
        self.measurement = measurement = facts.measurement
        self.budget = facts.budget
        self.worthwhile = share(facts.budget.usable, WORTHWHILE)
        self.hoped_summary = min(facts.summary_tokens, self.worthwhile)
        # The next summary is expected to be as long as the last one really was.
        self.summary = max(self.hoped_summary, measurement.scaled(facts.compaction.summary))
        self.fixed = measurement.hidden + measurement.scaled(totals.fixed)
        self.just_compacted = facts.compaction.is_fresh(measurement.local)
        self.entries = facts.entries() if facts.entries else None
        if self.entries is not None:
            self.valid_cuts = find_cuts(self.entries, measurement.scaled)
        else:
            freed = measurement.scaled(totals.local - totals.fixed - totals.tail)
            self.valid_cuts = [Cut(0, freed, measurement.scaled(totals.tail))] if freed > 0 else []
        # The cuts that can bring the count down; and of those, the ones that lose nothing needed.
        self.cuts = self.valid_cuts if self._cutting_can_help() else []
        self.safe_cuts = [cut for cut in self.cuts if not cut.last_resort]

    def _cutting_can_help(self) -> bool:
        if not self.valid_cuts:
            return False
        deepest = self.valid_cuts[-1]
        one_message = self.entries and deepest.keep_from == history_start(self.entries) + 1
        if one_message and self.facts.may_have_compacted:
            return False
        if not self.just_compacted:
            return deepest.freed > min(SHORTEST_SUMMARY, self.hoped_summary)
        if self.facts.compaction.rounds >= MAX_ROUNDS and not self.facts.refused:
            return False
        only_the_summary = one_message or deepest.freed <= self.summary + self.hoped_summary
        return not only_the_summary

    def gain(self, cuts: list[Cut]) -> int:
        """What the deepest of these cuts frees, net of its summary."""
        return max(0, cuts[-1].freed - self.summary) if cuts else 0

    def compact(self, cause: Cause, why: str, cuts: list[Cut]) -> Verdict:
        """The verdict to compact, with a plan that takes one of `cuts`."""
        plan, planned = None, None
        notices: tuple[Notice, ...] = ()
        if self.entries is None:
            why += " A plan needs the whole history in one prompt."
        else:
            cut, pinned = self._choose(cuts)
            plan = self._plan(cut, pinned)
            kept = (*plan.pinned, *range(cut.keep_from, len(self.entries)))
            planned = sum(self.entries[index].tokens for index in kept)
            why += (
                f" Summarising the messages before index {cut.keep_from} frees {cut.freed:,} "
                f"and keeps {cut.kept:,}"
            )
            why += "." if plan.summary_fits else ", in several calls, as one would not fit."
            if tools := [index for index in plan.pinned if self.entries[index].pinned]:
                indexes = ", ".join(map(str, tools[:20]))
                message = f"Keep the messages at {indexes}: each alone declares a tool on offer."
                notices = (Notice("TOOL_DECLARATION_CUT", message),)
        return Verdict(
            action=Action.COMPACT,
            cause=cause,
            explanation=why,
            max_output=allowed_output(self.facts, least=0),
            plan=plan,
            notices=notices,
            planned=planned,
        )

    def _choose(self, cuts: list[Cut]) -> tuple[Cut, list[int]]:
        """The cut, and the messages to pin."""
        assert self.entries is not None
        entries, budget = self.entries, self.budget
        # Without their text, the harness's own earlier summaries cannot be told from the user's
        # messages, so only the first and the latest of those are offered.
        typed = [i for i, e in enumerate(entries) if e.role is Role.USER and not e.results]
        typed = [index for index in typed if not entries[index].superseded]
        spoken = {i: self.measurement.scaled(entries[i].tokens) for i in (*typed[:1], *typed[-1:])}
        line = min(budget.compact_at, share(budget.hard_limit, 0.9))
        planner = Planner(
            self.facts,
            entries,
            speech=Speech(spoken),
            stand_in=self.summary,
            line=line,
            shortens_pins=False,
        )
        by_index = {cut.keep_from: cut for cut in cuts}
        keep_from = cuts[-1].keep_from
        if self.facts.refused or not self.just_compacted:
            # A refusal may come far below the line, and the cut must still free something.
            freeing = [c.keep_from for c in cuts if c.freed >= self.summary + self.worthwhile]
            keep_from = planner.choose(freeing or [keep_from], budget.retain_tokens)
        # Land clear of the line, or the next step would be told to compact again.
        pinned = planner.pinned(keep_from, min(line, self.measurement.tokens) - self.worthwhile)
        return by_index[keep_from], [index for index, size in pinned.items() if size is None]

    def _plan(self, cut: Cut, pinned: list[int]) -> Plan:
        assert self.entries is not None
        budget, facts = self.budget, self.facts
        summary_input = min(
            budget.hard_limit,
            budget.total_limit - self.hoped_summary,
            budget.summary_limit or budget.hard_limit,
        )
        fixed_bytes = facts.totals.body_bytes - sum(entry.size_bytes for entry in self.entries)
        room = Room(
            summary_tokens=summary_input - self.fixed,
            summary_bytes=budget.max_body_bytes and budget.max_body_bytes - max(0, fixed_bytes),
            summary_images=budget.max_images,
            carried_summary=self.hoped_summary,
        )
        plan = draw_plan(self.entries, cut, pinned, self.measurement.scaled, room)
        signed = any(entry.signed_thinking for entry in self.entries[cut.keep_from :])
        return plan._replace(strip_thinking=signed and facts.checks_thinking_prefix)

    def no_cut(self) -> Plan:
        """A plan that summarises nothing, to carry another cure."""
        assert self.entries is not None
        start = history_start(self.entries)
        kept = self.measurement.scaled(sum(entry.tokens for entry in self.entries[start:]))
        return Plan(summarize_from=start, keep_from=start, kept_tokens=kept, freed_tokens=0)

    def cannot_fit(
        self, cause: Cause, why: str, plan: Plan | None = None, shrink: tuple[Shrink, ...] = ()
    ) -> Verdict:
        return Verdict(
            action=Action.CANNOT_FIT,
            cause=cause,
            explanation=why,
            max_output=allowed_output(self.facts, least=0),
            plan=plan,
            shrink=shrink,
        )

    def shrink_to_fit(self) -> tuple[Shrink, ...]:
        """Sizes for the messages that no cut removes, at which the prompt is under the line."""
        if self.entries is None:
            return ()
        measurement, budget = self.measurement, self.budget
        start = history_start(self.entries)
        tail_from = self.cuts[-1].keep_from if self.cuts else start
        sizes = {
            index: measurement.scaled(entry.tokens)
            for index, entry in enumerate(self.entries)
            if index >= tail_from or (entry.role is Role.SYSTEM and index < start)
        }
        # The bound's margin shrinks with the prompt, and must fit as well.
        certain = measurement.tokens / max(1, measurement.upper_bound)
        ceiling = int(min(budget.hard_limit, budget.total_limit - self.worthwhile) * certain)
        goal = min(budget.compact_at - self.worthwhile, ceiling)
        if self.facts.refused:
            goal = min(goal, measurement.tokens * 3 // 4)
        if self.fixed < ceiling:
            # The system prompt is spared, even if the rest can then only stay near the hard limit.
            sizes = {index: size for index, size in sizes.items() if index >= start}
            goal = goal if self.fixed < goal * 0.9 else (self.fixed + ceiling) // 2
        excess, held = measurement.tokens - goal, sum(sizes.values())
        # The history is spared a compaction too, unless it takes most of the room.
        gain = self.gain(self.cuts)
        if held - excess < gain:
            excess -= gain
        # A caller that sends its own counts will read the targets in those.
        caution = min(1.0, 1 / measurement.ratio)
        return tuple(
            Shrink(index, sizes[index], int(size * caution))
            for index, size in shrinking.level(sizes, excess).items()
        )
