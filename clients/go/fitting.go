package ctxbudget

// A step's calls of Fit. Each summary that Fit asks for is a call to the agent's own provider.

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	// The rest of a request's limit is for the answers to summary calls.
	maxHistoryBytes = maxRequestBytes - 4<<20
	longestWait     = 10 * time.Minute
	mostViews       = 24
)

const (
	fits          = budgetv1.FitStatus_FIT_STATUS_FITS
	mustWait      = budgetv1.FitStatus_FIT_STATUS_WAIT
	summaryNeeded = budgetv1.FitStatus_FIT_STATUS_SUMMARY_NEEDED
)

// fit is step.prepare for a request that needs Fit. fallback goes out if the service fails.
func (s *step) fit(ctx context.Context, fallback outgoing) (outgoing, *reply, error) {
	// The shortcut's body stands in for a history that is past our limit, or past the server's own.
	standIn := outgoing{draft: fallback.draft, remedies: fallback.remedies}
	if _, rest := s.request.split(s.room()); len(rest) > 0 {
		return s.fitInPieces(ctx, standIn, fallback)
	}
	ready, instead, err := s.fitInPieces(ctx, outgoing{draft: s.request.draft}, fallback)
	if status.Code(err) == codes.ResourceExhausted && !isOutage(err) && standIn.draft != s.request.draft {
		return s.fitInPieces(ctx, standIn, fallback)
	}
	return ready, instead, err
}

// fitInPieces nearly always has one piece. Past the limit, each is the last one as it was fitted, and
// as many further messages as there is room for.
func (s *step) fitInPieces(ctx context.Context, ready, fallback outgoing) (_ outgoing, instead *reply, _ error) {
	for left := len(ready.messages) + 1; ; {
		piece, rest := ready.split(s.room())
		fitted, failed, err := s.rounds(ctx, piece, sizeOf(rest))
		if err != nil {
			return fallback, nil, err
		}
		if fitted.Status == fits && len(fitted.Body) > 0 && !fitted.Decision.GetObserving() {
			changed, err := fittedDraft(piece, fitted)
			if err != nil {
				return fallback, nil, err
			}
			isShorter := len(rest) < left && changed.changesMessagesOf(piece)
			if len(rest) > 0 {
				changed = changed.withMessages(slices.Concat(changed.messages, rest))
			}
			ready = outgoing{draft: changed, remedies: withKinds(ready.remedies, fitted.Remedies)}
			if left = len(rest); left > 0 && isShorter {
				continue
			}
		}
		s.tell(Event{Decision: &Decision{DecideResponse: fitted.Decision}})
		ready = ready.withDecision(fitted.Decision, fitted.Status == fits)
		ready.isPartlyPriced = len(rest) > 0
		if s.request.follows() != "" {
			ready.ticket = s.ticketInChain(ctx, ready, fallback)
		}
		switch fitted.Status {
		case fits:
			s.priced(ready.ticket, newShortcut(s.request, ready))
		case budgetv1.FitStatus_FIT_STATUS_OVER_BUDGET:
			instead = s.refuse(fitted.Decision)
		case budgetv1.FitStatus_FIT_STATUS_SUMMARY_UNAVAILABLE:
			instead = failed
		}
		// With CANNOT_FIT the request goes out all the same, so that the provider's own answer decides.
		return ready, instead, nil
	}
}

// ticketInChain replaces Fit's ticket, which leaves out the history that the provider keeps.
func (s *step) ticketInChain(ctx context.Context, ready, unfitted outgoing) []byte {
	if ready.draft != unfitted.draft {
		if decided, err := s.decide(ctx, history{draft: ready.draft}); err == nil {
			return decided.Ticket
		}
	}
	return unfitted.ticket
}

// rounds calls Fit until it has the last word. It also gives the reply to a summary call that failed.
func (s *step) rounds(ctx context.Context, d *draft, withheld int) (*budgetv1.FitResponse, *reply, error) {
	body, callerID := d.whole(), rand.Text()
	for began := time.Now(); time.Since(began) < longestWait; {
		request, underWay := s.fitRequest(ctx, body, callerID)
		request.WithheldBytes = uint64(withheld)
		fitted, err := s.client.RPC().Fit(ctx, request, hurried{})
		if err != nil {
			return nil, nil, err
		}
		if request.Naming == budgetv1.Naming_NAMING_PROPOSED && fitted.SessionId != request.SessionId {
			s.conversation = s.visit.rejoin(fitted.SessionId)
		}
		s.keep(fitted)
		var failed *reply
		if fitted.Status == summaryNeeded {
			if !s.hasTold {
				s.hasTold = true
				s.tell(Event{Decision: &Decision{DecideResponse: fitted.Decision}})
			}
			if fitted, failed, err = s.startSummaries(ctx, request, fitted).wait(ctx); err != nil {
				return nil, nil, err
			}
		}
		if fitted.Status != mustWait {
			s.conclude(ctx, request, fitted)
			return fitted, failed, nil
		}
		if !sleep(ctx, time.Duration(fitted.WaitMs)*time.Millisecond, underWay) {
			return nil, nil, ctx.Err()
		}
	}
	return nil, nil, errors.New("the summary that another caller was making did not arrive")
}

// fitRequest also gives the summary that is under way for this history, if any.
func (s *step) fitRequest(ctx context.Context, body []byte, callerID string) (*budgetv1.FitRequest, chan struct{}) {
	s.update(func(k *known) { k.hasUnseenResult = false })
	underWay := s.now().summary
	if nearest := s.visit.nearest(); nearest != nil && underWay == nil {
		s.client.reports.waitFor(ctx, nearest.now().SessionID)
		underWay = nearest.now().summary
	}
	abilities, r := proto.CloneOf(s.abilities), s.decideRequest(s.request.format, body, nil)
	abilities.CallerId, abilities.SummaryUnderWay = callerID, underWay != nil
	// The views are read last, so that they hold the result of a summary that has just ended.
	return &budgetv1.FitRequest{
		SessionId: r.SessionId, Model: r.Model, Generation: r.Generation, Prompt: r.Prompt,
		Policy: r.Policy, ContextWindow: r.ContextWindow, MaxOutputTokens: r.MaxOutputTokens,
		ToolReserveTokens: r.ToolReserveTokens, Labels: r.Labels, Host: r.Host,
		CompactAtTokens: r.CompactAtTokens, Observe: r.Observe, Lesson: r.Lesson,
		NoSummaries: s.settings.noSummaries, SummaryModel: s.settings.summaryModel,
		ShortenUserMessages: s.settings.shortenUserMessages,
		Naming:              s.now().naming, Abilities: abilities, Views: s.views(),
	}, underWay
}

// views gives those to offer, the likeliest last.
func (s *step) views() (views []*budgetv1.View) {
	for _, v := range slices.Concat(s.visit.hints(), s.now().Views) {
		views = append(views, &budgetv1.View{Name: v.Name, Sealed: v.Sealed})
	}
	return views[max(0, len(views)-mostViews):]
}

// room is how many bytes of a request one Fit can take.
func (s *step) room() int {
	return maxHistoryBytes - proto.Size(&budgetv1.FitRequest{Views: s.views()})
}

// keep may be called on a summary's goroutine.
func (c calls) keep(fitted *budgetv1.FitResponse) {
	c.take(fitted)
	for _, warning := range fitted.Decision.GetMeasurement().GetWarnings() {
		if warning.Code == "SUMMARY_FAILED" || warning.Code == "HISTORY_UNSTABLE" {
			c.client.warn(warning.Code, errors.New(warning.Message))
		}
	}
}

// conclude acts on the last answer of a fitting.
func (s *step) conclude(ctx context.Context, request *budgetv1.FitRequest, fitted *budgetv1.FitResponse) {
	if fitted.Status != fits {
		return
	}
	s.update(func(k *known) { k.Generation = fitted.Generation })
	for _, remedy := range fitted.Remedies {
		if !remedy.Reused {
			s.tell(Event{Remedy: remedy})
		}
	}
	for _, remedy := range fitted.Observed {
		s.tell(Event{Remedy: remedy, Observed: true})
	}
	if len(fitted.SummaryCalls) > 0 && s.now().summary == nil {
		s.startSummaries(ctx, request, fitted)
	}
}

// fittedDraft reads Fit's body, and traces its messages back to the harness's history.
func fittedDraft(sent *draft, fitted *budgetv1.FitResponse) (*draft, error) {
	d, err := readDraft(sent.format, fitted.Body)
	if err != nil {
		return nil, err
	}
	for i := range d.messages {
		d.messages[i].origin = notInHistory
		if i < len(fitted.Origins) && fitted.Origins[i] >= 0 && int(fitted.Origins[i]) < len(sent.messages) {
			d.messages[i] = sent.messages[fitted.Origins[i]]
		}
	}
	return d, nil
}

func withKinds(kinds []budgetv1.RemedyKind, remedies []*budgetv1.Remedy) []budgetv1.RemedyKind {
	for _, remedy := range remedies {
		if !slices.Contains(kinds, remedy.Kind) {
			kinds = append(slices.Clip(kinds), remedy.Kind)
		}
	}
	return kinds
}

// split gives the request with as many leading messages as fit in room, and the others. It leaves
// whole a request with a message that no piece could hold.
func (d *draft) split(room int) (piece *draft, rest []message) {
	for _, field := range d.fields {
		room -= len(field.Key) + len(field.Value) + len(`"":,`)
	}
	if !slices.ContainsFunc(d.messages, func(m message) bool { return len(m.raw) >= room }) {
		for i := range d.messages {
			if room -= sizeOf(d.messages[i : i+1]); room < 0 {
				return d.withMessages(d.messages[:i]), d.messages[i:]
			}
		}
	}
	return d, nil
}

func sizeOf(messages []message) (size int) {
	for _, message := range messages {
		size += len(message.raw) + len(",")
	}
	return size
}
