package ctxbudget

// One model call of an agent, made to fit. Session.Send and Transport both run this.
//
//  1. A request that exactly extends the last one takes the shortcut, unless Decide asks for Fit.
//  2. Any other goes to Fit with its whole history; see fitting.go.
//  3. The request goes out. A good answer is reported in the background and any other at once, since
//     the service may answer that deciding again can cure it.
//
// Whatever goes wrong with the service, the request goes out as far as the shortcut takes it.

import (
	"cmp"
	"context"
	"crypto/rand"
	"net/http"
	"regexp"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const mostResends = 4

var usageOption = regexp.MustCompile(`stream_options|include_usage`)

type step struct {
	calls
	request   history
	provider  provider
	keys      []string // which no report may quote
	abilities *budgetv1.Abilities
	hasTold   bool // the callback knows why this request is being fitted

	// Only a Transport sets these.
	signed         bool // a signed request can be measured, but not changed
	mayAskForUsage bool // the provider can take a usage chunk out of a stream again
	isOnlyCharged  bool // the request goes unpriced and unchanged, unless a budget is spent
	visit          *visit
}

func (s *step) run(ctx context.Context) reply {
	var last reply
	var cutOff *reply // an answer that the window may have cut short, which is better than none
	for resends := 0; resends <= mostResends; resends++ {
		ready, instead, err := s.prepare(ctx)
		if err != nil {
			instead = s.passOver(ctx, &ready, err)
		}
		if instead != nil {
			return *cmp.Or(cutOff, instead)
		}
		if resends > 0 && !ready.fits {
			break
		}
		var decideAgain bool
		last, decideAgain = s.send(ctx, ready)
		if decideAgain && ready.observing {
			s.tell(Event{Observed: true, Decision: &Decision{DecideResponse: &budgetv1.DecideResponse{
				Action: Compact, Cause: budgetv1.Cause_CAUSE_PROVIDER_REFUSED,
				Explanation: "The provider refused the request, which would have been fitted and sent again.",
			}}})
		}
		if last.remedies = ready.remedies; !decideAgain || s.signed || ready.observing {
			break
		}
		if answer := last; cutOff == nil && answer.outcome.ending() == stoppedForLength {
			cutOff = &answer
		}
	}
	if cutOff != nil && last.outcome != nil && last.outcome.ending() == unusable {
		return *cutOff
	}
	return last
}

// passOver lets a request go on without the service. It gives a reply only if the caller has given up.
func (s *step) passOver(ctx context.Context, ready *outgoing, err error) *reply {
	if ended := callerEnded(ctx); ended != nil {
		return &reply{err: ended}
	}
	s.client.warn("requests go on without the service", err)
	if len(ready.ticket) == 0 {
		s.tell(Event{Decision: uncheckedDecision(err)})
		if last := s.now().shortcut; last.isExtendedBy(s.request) {
			s.priced(nil, last.movedTo(s.request, nil))
		}
	}
	return nil
}

// prepare gives the request to send, also with an error, or the reply that takes its place.
func (s *step) prepare(ctx context.Context) (ready outgoing, instead *reply, err error) {
	if s.isOnlyCharged {
		return outgoing{draft: s.request.draft}, s.refusalOfUnpriced(ctx), nil
	}
	s.hasTold = false
	s.begin(s.request.draft)
	s.waitForReports(ctx)
	ready, k := outgoing{draft: s.request.draft}, s.now()
	var decided *budgetv1.DecideResponse
	if s.signed || s.request.chained() {
		decided, err = s.decide(ctx, s.request)
	} else if last := k.shortcut; last.isExtendedBy(s.request) {
		if ready = last.bodyFor(s.request); !k.hasUnseenResult {
			decided, err = s.decideAfter(ctx, s.request.format, s.request.appended(last.count), last.ticket)
		}
		if decided.GetObserving() && last.entries != nil {
			// The policy has changed, and the ticket is for a body that may no longer be sent.
			ready, decided = outgoing{draft: s.request.draft}, nil
		} else if decided != nil {
			s.priced(decided.Ticket, last.movedTo(s.request, decided.Ticket))
		}
	}
	if err != nil {
		return ready, nil, err
	}
	if decided == nil {
		return s.fit(ctx, ready)
	}

	needsFit := decided.FitNeeded && !s.signed && decided.Action != OverBudget
	if !needsFit || decided.Action != Continue {
		s.hasTold = true
		s.tell(Event{Decision: &Decision{DecideResponse: decided}})
	}
	if decided.Action == OverBudget {
		return ready, s.refuse(decided), nil
	}
	if ready = ready.withDecision(decided, decided.Action == Continue); needsFit {
		return s.fit(ctx, ready)
	}
	return ready, nil, nil
}

// refusalOfUnpriced gives the service a body that it cannot read. The service refuses that where a
// budget is spent, and otherwise answers with an error.
func (s *step) refusalOfUnpriced(ctx context.Context) *reply {
	decided, _ := s.client.RPC().Decide(ctx, s.decideRequest(s.request.format, []byte("unread"), nil), s.options()...)
	if decided.GetAction() != OverBudget {
		return nil
	}
	s.tell(Event{Decision: &Decision{DecideResponse: decided}})
	return s.refuse(decided)
}

func (s *step) refuse(decided *budgetv1.DecideResponse) *reply {
	refusal := s.provider.refuse(decided.GetRefusal())
	return &refusal
}

// send gives the provider's reply, and whether the service says to decide again.
func (s *step) send(ctx context.Context, ready outgoing) (reply, bool) {
	template, servers := s.settings.template, &s.client.takesUsageOption
	server := template.Host + " " + cmp.Or(template.Model, ready.model())
	takes, known := servers.Load(server)
	var asking *draft
	if s.mayAskForUsage && s.mayChange(ready) && !ready.streamsUsage && takes != false {
		asking = ready.askingForUsage()
	}
	if asking == nil {
		return s.settle(ctx, ready, s.ask(ctx, ready, ready.draft))
	}

	first := s.ask(ctx, ready, asking)
	if !first.refused() {
		servers.Store(server, true)
		return s.settle(ctx, ready, first)
	}
	status := first.outcome.status
	isBadRequest := status == http.StatusBadRequest || status == http.StatusUnprocessableEntity
	if !usageOption.Match(first.outcome.body) {
		if _, decideAgain := s.settle(ctx, ready, first); decideAgain || known || !isBadRequest {
			return first, decideAgain
		}
	}
	// The host named the option, or has never taken it and gave no other reason that we know.
	second := s.ask(ctx, ready, ready.draft)
	if !second.refused() {
		servers.Store(server, false)
	}
	return s.settle(ctx, ready, second)
}

func (s *step) mayChange(ready outgoing) bool {
	return len(ready.ticket) > 0 && !s.signed && !ready.observing
}

func (s *step) ask(ctx context.Context, ready outgoing, d *draft) reply {
	var body []byte
	if d != s.request.draft {
		body = d.forProvider(s.request.withheld)
	}
	// A long stream keeps these alive, so they hold no part of the prompt.
	calls, reportOf := s.calls, s.reporter(ready)
	ended := func(o outcome) { calls.reportLater(reportOf(o)) }
	return s.provider.ask(ctx, body, watch{ended: ended, mayCure: s.mayChange(ready), hideUsage: d != ready.draft})
}

// settle reports a reply that is not a stream.
func (s *step) settle(ctx context.Context, ready outgoing, r reply) (_ reply, decideAgain bool) {
	if r.outcome == nil {
		return r, false
	}
	report := s.reporter(ready)(*r.outcome)
	if len(ready.ticket) == 0 || ctx.Err() != nil || r.outcome.ending() == complete {
		s.reportLater(report)
		return r, false
	}
	recorded, err := s.report(ctx, report)
	if err != nil {
		s.reportLater(report)
	}
	return r, recorded.GetDecideAgain()
}

// reporter gives the way to make the report of a request from its outcome.
func (s *step) reporter(ready outgoing) func(outcome) *budgetv1.RecordUsageRequest {
	format, keys, ticket, isPartlyPriced := ready.format, s.keys, ready.ticket, ready.isPartlyPriced
	var unchecked *budgetv1.UncheckedCall
	if len(ticket) == 0 {
		unchecked = uncheckedCall(ready.draft, s.settings.template)
	}
	return func(o outcome) *budgetv1.RecordUsageRequest {
		report := o.withoutKeys(keys).asReport(format)
		report.Ticket, report.Unchecked = ticket, unchecked
		if isPartlyPriced && !o.refused {
			report.Purpose = budgetv1.Purpose_PURPOSE_OTHER // its count is of more than the ticket's prompt
		}
		return report
	}
}

func uncheckedCall(d *draft, template *budgetv1.DecideRequest) *budgetv1.UncheckedCall {
	model := cmp.Or(template.Model, d.model())
	return &budgetv1.UncheckedCall{
		Id: rand.Text(), Model: model, Host: template.Host, Labels: template.Labels, TextBytes: d.textBytes(),
	}
}
