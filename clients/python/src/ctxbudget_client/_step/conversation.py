"""What lasts from one step of a session to the next."""

from collections.abc import Iterable

from ctxbudget_client._runners import Job
from ctxbudget_client._step.shortcut import Fingerprint, Shortcut
from ctxbudget_client._step.state import State
from ctxbudget_client.v1 import budget_pb2 as pb

# More than one of each, as a harness may go back a step and branch from there.
_RESPONSES_KEPT = 4
_VIEWS_KEPT = 8
_VIEWS_OFFERED = 24


class Conversation:
    def __init__(self, state: State, naming: pb.Naming.ValueType = pb.NAMING_UNSPECIFIED) -> None:
        self.state, self.naming = state, naming
        self.shortcut: Shortcut | None = None
        self.pending_report: Job | None = None
        self.lesson = b""  # what the service could not store, and has us carry to other replicas
        self.summary: Job | None = None  # the last one that ran apart from its step
        self.has_new_summary = False  # one has ended that Fit has not been asked to use
        # During a new conversation's first step: others that share messages with it, best last.
        self.relatives: list[Conversation] = []
        self.awaits_history = False  # the harness was asked to send what the provider holds
        # Known as soon as a response is, while its ticket in `state` waits for the report.
        self.response_ids = [name for name, _ in state.responses]
        self.last_response_id = ""  # since the last decision

    def shortcut_for(self, fingerprint: Fingerprint | None) -> Shortcut | None:
        shortcut = self.shortcut
        if shortcut and fingerprint and fingerprint.extends(shortcut.fingerprint):
            return shortcut
        return None

    def keep_views(self, views: Iterable[pb.View]) -> None:
        new = {view.name: view.sealed for view in views}
        others = [each for each in self.state.views.items() if each[0] not in new]
        self.state.views = dict([*others, *new.items()][-_VIEWS_KEPT:])

    def views_to_offer(self) -> list[pb.View]:
        """A relative's are only a hint: the service opens a view for no history but its own."""
        views = [
            pb.View(name=name, sealed=sealed)
            for holder in (*self.relatives, self)
            for name, sealed in holder.state.views.items()
        ]
        return views[-_VIEWS_OFFERED:]

    def with_best_relative(self) -> "list[Conversation]":
        """This one, and the one that Fit is most likely to say it continues."""
        return [self, *self.relatives[-1:]]

    def note_response(self, response_id: str) -> None:
        self.last_response_id = response_id
        self.response_ids = [*self.response_ids, response_id][-_RESPONSES_KEPT:]

    def keep_next_ticket(self, response_id: str, ticket: bytes) -> None:
        self.state.responses = [*self.state.responses, (response_id, ticket)][-_RESPONSES_KEPT:]

    def answer_is_stored(self) -> bool:
        """The last request succeeded, and a later one may follow its response by id."""
        return self.last_response_id in dict(self.state.responses)

    def compacted(self) -> None:
        self.state.generation += 1
        self.state.responses, self.state.views, self.shortcut = [], {}, None
