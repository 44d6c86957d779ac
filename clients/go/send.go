package ctxbudget

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"time"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// A Call sends a request's JSON to the provider. It returns the error, or anything that Record
// takes, or an *http.Response, which may be a stream.
type Call func(ctx context.Context, body []byte) (response any, err error)

// Send makes the request fit, gives it to call, reports the answer, and returns what call returned.
//
// Pass the full history each time, as for Decide; it is not changed. call is also used again after a
// refusal that fitting can cure, and for summaries, which run on another goroutine and go on if ctx
// ends. Without the service, the request goes out unchecked. The only errors of Send's own are for a
// request that is no JSON object, an *OverBudgetError, and ctx's.
func (s *Session) Send(ctx context.Context, request any, call Call) (any, error) {
	d, body, err := s.read(request)
	if err != nil {
		return nil, err
	}
	if body == nil {
		body = d.forProvider(d.withheld)
	}
	background := s.calls.settings.backgroundSummaries
	step := step{
		calls: s.calls, request: historyOf(d, s.calls.settings.template), keys: d.keys(),
		provider:  functionProvider{client: s.calls.client, call: call, original: body},
		abilities: &budgetv1.Abilities{Parallel: background, Background: background, Streaming: budgetv1.Streaming_STREAMING_IF_REFUSED},
	}
	step.inStep = true
	last := step.run(ctx)
	return last.value, last.err
}

type functionProvider struct {
	client   *Client
	call     Call
	original []byte
}

func (p functionProvider) ask(ctx context.Context, body []byte, watch watch) reply {
	if body == nil {
		body = p.original
	}
	value, err := p.call(ctx, body)
	if response, ok := value.(*http.Response); ok && response != nil && err == nil {
		return watchResponse(response, false, watch)
	}
	return p.replyOf(value, err, eventsPerEnd)
}

func (p functionProvider) summarise(ctx context.Context, body []byte, _ *budgetv1.SummaryCall) reply {
	value, err := p.call(ctx, body)
	if response, ok := value.(*http.Response); ok && response != nil && err == nil {
		return readWhole(response)
	}
	return p.replyOf(value, err, math.MaxInt) // the middle of this stream is the summary
}

func (p functionProvider) refuse(refusal *budgetv1.BudgetRefusal) reply {
	err := &OverBudgetError{
		Budget: refusal.GetBudget(), StatusCode: int(refusal.GetError().GetStatus()), Body: refusal.GetError().GetBody(),
	}
	if at := refusal.GetResetsAtUnixMs(); at > 0 {
		err.ResetsAt = time.UnixMilli(int64(at))
	}
	return reply{err: err}
}

func (p functionProvider) replyOf(value any, err error, eventsPerEnd int) reply {
	if err != nil {
		failure := failedWith(err)
		failure.value = value
		return failure
	}
	body, err := responseBody(value, eventsPerEnd)
	if err != nil {
		// The answer is paid for, so the caller gets it all the same.
		p.client.warn("an answer could not be read", fmt.Errorf("ctxbudget: %w", err))
	}
	return reply{value: value, outcome: &outcome{body: body}}
}
