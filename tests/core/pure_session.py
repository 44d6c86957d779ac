"""A session driven through the pure rules alone, with a clock that the test moves."""

from ctxbudget.core import learning
from ctxbudget.core.assessment import PricedRequest, Snapshot, assess
from ctxbudget.core.policy import Policy, Window, WindowSource
from ctxbudget.core.priced import Breakdown, Totals
from ctxbudget.core.stored.state import AnchorKey, Session, TenantModelState
from ctxbudget.core.stored.ticket import open_ticket
from ctxbudget.core.usage import Report, TokenUsage


class PureSession:
    def __init__(self, policy=None):
        self.policy, self.now_ns = policy or Policy(), 10**18
        self.session, self.shared = Session(), TenantModelState()

    def assess(self, local, generation=0, fixed=0, **totals):
        self.now_ns += 1
        request = PricedRequest(
            session_digest=b"session",
            spelling="model",
            host="host",
            key=AnchorKey("model", generation, "estimator"),
            policy=self.policy,
            declared=Window(200_000, WindowSource.CATALOGUE),
            totals=Totals(Breakdown(conversation=local), fixed, 0, local // 20, **totals),
            pricing_state=b"",
            entries=None,
            max_output=None,
            thinking_budget=None,
            tool_reserve=None,
            chainable=False,
        )
        return assess(request, Snapshot(session=self.session, shared=self.shared), self.now_ns)

    def report(self, assessment, report):
        """`report` may be a bare count."""
        self.now_ns += 1
        submission = learning.Submission(
            ticket=open_ticket(assessment.ticket, "ticket"),
            report=Report(TokenUsage(report)) if isinstance(report, int) else report,
            now_ns=self.now_ns,
        )
        outcome = learning.apply(self.session, self.shared, submission)
        self.session = outcome.session
        self.shared = learning.shared_after(self.shared, submission, outcome)
        return outcome

    def play(self, steps, **totals):
        """Each step is a local estimate and its report. Gives the last outcome."""
        outcomes = [self.report(self.assess(local, **totals), report) for local, report in steps]
        return outcomes[-1] if outcomes else None
