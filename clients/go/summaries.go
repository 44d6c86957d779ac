package ctxbudget

// A summary is paid for whether or not its request still waits. So its rounds have a goroutine of
// their own, which only closing the client stops, and what they give stays with the conversation.

import (
	"context"
	"fmt"
	"sync"
	"time"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	// The service ends the rounds far sooner. This only guards against one that does not.
	mostRounds = 1000
	// How long a closing client takes to tell the service of the summaries that it gives up.
	farewell = time.Second
)

// summaries runs the summary calls of one fitting, and the rounds of Fit between them.
type summaries struct {
	calls
	provider provider
	withheld []secret
	keys     []string

	done chan struct{}
	// These may be read once done is closed.
	last   *budgetv1.FitResponse
	failed *reply // to the first call that failed in the last round
	err    error
}

// startSummaries goes on from an answer that has summary calls.
func (s *step) startSummaries(ctx context.Context, request *budgetv1.FitRequest, fitted *budgetv1.FitResponse) *summaries {
	run := &summaries{
		calls: s.calls, provider: s.provider, withheld: s.request.withheld, keys: s.keys,
		done: make(chan struct{}), last: fitted,
	}
	s.update(func(k *known) { k.summary = run.done })
	s.client.work.start(run.done, func() {
		if run.err = run.rounds(context.WithoutCancel(ctx), request); run.err != nil && fitted.Status == fits {
			run.client.warn("a summary was not prepared", run.err)
		}
		run.update(func(k *known) {
			if k.hasUnseenResult = true; k.summary == run.done {
				k.summary = nil
			}
		})
	})
	return run
}

func (s *summaries) wait(ctx context.Context) (*budgetv1.FitResponse, *reply, error) {
	select {
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	case <-s.done:
		s.update(func(k *known) { k.hasUnseenResult = s.err != nil })
		s.tell()
		return s.last, s.failed, s.err
	}
}

func (s *summaries) rounds(detached context.Context, request *budgetv1.FitRequest) error {
	ctx, cancel := context.WithCancel(detached)
	defer cancel()
	defer context.AfterFunc(s.client.open, cancel)()
	reason := &Decision{DecideResponse: s.last.Decision}
	for range mostRounds {
		request.Continuation = s.last.Continuation
		request.SummaryAnswers = s.answers(ctx, request.Prompt.GetProviderRequest().Format)
		if ctx.Err() != nil {
			ctx, cancel := context.WithTimeout(detached, farewell)
			defer cancel()
			_, _ = s.client.RPC().Fit(ctx, request, hurried{}) // failing that, the lease expires
			return errClosed
		}
		fitted, err := s.client.RPC().Fit(ctx, request, hurried{})
		if err != nil {
			return err
		}
		s.keep(fitted)
		for _, cost := range fitted.SummaryCosts {
			s.tellLater(Event{Summary: cost, Decision: reason})
		}
		if s.last = fitted; fitted.Status != summaryNeeded {
			return nil
		}
	}
	return fmt.Errorf("fitting did not end in %d rounds", mostRounds)
}

// answers sends the last round's calls side by side. The service gives several only to a caller
// that takes them.
func (s *summaries) answers(ctx context.Context, format Format) []*budgetv1.SummaryAnswer {
	replies := make([]reply, len(s.last.SummaryCalls))
	var sending sync.WaitGroup
	for i, call := range s.last.SummaryCalls {
		sending.Go(func() { replies[i] = s.ask(ctx, format, call) })
	}
	sending.Wait()

	s.failed = nil
	answers := make([]*budgetv1.SummaryAnswer, len(replies))
	for i, r := range replies {
		answers[i] = &budgetv1.SummaryAnswer{}
		told := r.outcome.withoutKeys(s.keys)
		if !told.refused {
			answers[i].Outcome = &budgetv1.SummaryAnswer_Response{Response: told.asResponse(format)}
		} else if ctx.Err() == nil { // otherwise it was given up, which an answer with no outcome says
			answers[i].Outcome = &budgetv1.SummaryAnswer_Error{Error: told.asError()}
		}
		if told.refused && s.failed == nil {
			s.failed = &replies[i]
		}
	}
	return answers
}

func (s *summaries) ask(ctx context.Context, format Format, call *budgetv1.SummaryCall) (r reply) {
	// On this goroutine the harness could not recover from a panic in its own code.
	defer func() {
		if cause := recover(); cause != nil {
			r = failedWith(fmt.Errorf("ctxbudget: the summary call panicked: %v", cause))
		}
	}()
	d, err := readDraft(format, call.Body)
	if err != nil {
		return failedWith(err)
	}
	ctx, cancel := context.WithTimeout(ctx, s.settings.summaryTimeout)
	defer cancel()
	return s.provider.summarise(ctx, d.forProvider(s.withheld), call)
}
