"""What the note for a cut holds of the history: the user's words, plans and skills, and names.

Each has a share of the window. Where a cut leaves little room, plans and names give way first.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Protocol

from msgspec.structs import replace

from ctxbudget.core.conversation import Role
from ctxbudget.core.fitting.edits import Edits, MessageEdit, Replacement
from ctxbudget.core.fitting.kept import Kept
from ctxbudget.core.fitting.sizing import Contents, shorten
from ctxbudget.core.policy import Policy, share
from ctxbudget.core.verdicts.answers import VerdictInput
from ctxbudget.core.verdicts.pins import Speech

# The shares are of a window of at most this size. More would be more than a model makes use of.
LARGEST_WINDOW = 200_000


class Memory(Protocol):
    """What is known of the history's texts. Sizes are in local tokens."""

    def spoken(self) -> Mapping[int, int]:
        """The size of what the user typed, in each message that has some."""

    def request_from(self) -> int:
        """The message that began the request under way."""

    def typed_stretches(self, index: int) -> dict[int, tuple[int, int]]: ...

    def contents(self, index: int, edit: MessageEdit) -> Contents:
        """What can be taken out of a pinned message."""

    def records_tokens(self, most: int) -> int:
        """What plans and skills would take, were all of the history cut."""

    def holders_of_records(self) -> Collection[int]:
        """The messages that hold plans and skills."""

    def keep(self, edits: Edits, left_out: Collection[int], plans: int, names: int) -> Kept: ...


class Replacer:
    def __init__(self, facts: VerdictInput, policy: Policy, memory: Memory) -> None:
        self._memory, self._measurement = memory, facts.measurement
        window, scaled = min(facts.budget.usable, LARGEST_WINDOW), facts.measurement.at_rate
        self._most_for_plans = share(window, policy.plans_ratio)
        self._names = share(window, policy.names_ratio)
        # A message's size includes its role, which leaves room for the line between two of them.
        self.speech = Speech(
            {index: scaled(size) for index, size in memory.spoken().items()},
            memory.request_from(),
            share(window, policy.user_words_ratio),
        )

    @cached_property
    def kept_tokens(self) -> int:
        """About what plans and names will take."""
        most = self._measurement.as_local(self._most_for_plans)
        return self._measurement.at_rate(self._memory.records_tokens(most)) + self._names

    def edits(
        self,
        earlier: Edits,
        replacement: Replacement,
        pinned: Mapping[int, int | None],
        roles: Sequence[Role],
    ) -> Edits:
        """With these messages pinned, each shortened to its size. Nothing is `kept` yet."""
        request_from = self._memory.request_from()
        messages = {
            index: without_reminder(edit) if index < request_from else edit
            for index, edit in earlier.messages.items()
            if index >= replacement.keep_from
        }
        for index, size in pinned.items():
            # A message that an earlier cut had shortened gets its full share again.
            edit = MessageEdit(
                media_removed=earlier.of(index).media_removed,
                typed=self._memory.typed_stretches(index),
            )
            if size is not None:
                contents = {index: self._memory.contents(index, edit)}
                tokens = self.speech.tokens[index]
                edit = shorten(
                    Edits({index: edit}), contents, tokens=tokens, allowance=size, own_text=True
                ).get(index, edit)
            messages[index] = edit
        under_way = sum(roles[index] is Role.USER for index in pinned if index >= request_from)
        return Edits(
            {index: edit for index, edit in messages.items() if edit != MessageEdit()},
            replace(replacement, pinned=tuple(sorted(pinned)), under_way=under_way),
        )

    def with_kept(self, edits: Edits, left_out: Collection[int], spare: int) -> Edits:
        """Adds plans and names, in `spare` tokens at most."""
        assert edits.replacement
        if spare <= 0:
            return edits
        names = min(self._names, spare * self._names // max(1, self.kept_tokens))
        plans = min(self._most_for_plans, spare - names)
        local = self._measurement.as_local
        kept = self._memory.keep(edits, left_out, local(plans), local(names))
        return replace(edits, replacement=replace(edits.replacement, kept=kept))


def without_reminder(edit: MessageEdit) -> MessageEdit:
    """A cut changes the prefix anyway, so passages for a message that has had its answer go."""
    return replace(edit, recalled=tuple(each for each in edit.recalled if each.answering))
