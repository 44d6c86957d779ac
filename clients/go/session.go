package ctxbudget

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// The actions of a Decision.
const (
	Continue     = budgetv1.Action_ACTION_CONTINUE
	ReduceOutput = budgetv1.Action_ACTION_REDUCE_OUTPUT
	Compact      = budgetv1.Action_ACTION_COMPACT
	CannotFit    = budgetv1.Action_ACTION_CANNOT_FIT
	OverBudget   = budgetv1.Action_ACTION_OVER_BUDGET
)

// A Decision says what to do with a request.
type Decision struct {
	*budgetv1.DecideResponse
	// The service gave no answer and the request was let pass. There are no numbers.
	Unchecked bool
	call      *budgetv1.UncheckedCall // what an unchecked request is reported as
}

func uncheckedDecision(cause error) *Decision {
	passed := &budgetv1.DecideResponse{Action: Continue, Explanation: "Unchecked: " + cause.Error()}
	return &Decision{DecideResponse: passed, Unchecked: true}
}

// A Session is one line of history. It is safe for concurrent use.
type Session struct {
	calls  calls
	reader reader
	keys   atomic.Value // the []string of providers' keys in the last request
}

// Session makes no call. A sub-agent has a session of its own.
func (c *Client) Session(id string, format Format, options ...SessionOption) (*Session, error) {
	if _, known := budgetv1.Format_name[int32(format)]; !known || format == 0 {
		return nil, errors.New("ctxbudget: name the provider's API, as in ctxbudget.OpenAIChat")
	}
	settings, loaded := newSessionSettings(options, false), newState(id)
	if len(settings.saved) > 0 {
		var err error
		if loaded, err = loadState(settings.saved); err != nil {
			return nil, fmt.Errorf("ctxbudget: %w", err)
		}
	}
	if loaded.SessionID != id {
		return nil, fmt.Errorf("ctxbudget: the state belongs to session %q; use that id", loaded.SessionID)
	}
	conversation := newConversation(loaded, budgetv1.Naming_NAMING_UNSPECIFIED)
	return &Session{calls: calls{conversation: conversation, client: c, settings: settings}, reader: reader{format: format}}, nil
}

// ID is the session's id.
func (s *Session) ID() string { return s.calls.now().SessionID }

// Generation counts the compactions so far.
func (s *Session) Generation() uint64 { return s.calls.now().Generation }

// Compacted is called once a summary of your own has replaced part of the history. Pruning needs no call.
func (s *Session) Compacted() {
	s.calls.update(func(k *known) {
		k.Generation++
		k.Responses, k.Views, k.shortcut = []keptResponse{}, nil, nil
	})
}

// Save gives JSON for WithState. It holds no options. Its views are sealed, and only the history opens them.
func (s *Session) Save() []byte { return s.calls.save() }

// Decide takes the request's JSON, or any value that marshals to it, such as an SDK's parameters.
func (s *Session) Decide(ctx context.Context, request any) (*Decision, error) {
	d, _, err := s.read(request)
	if err != nil {
		return nil, err
	}
	s.calls.waitForReports(ctx)
	template := s.calls.settings.template
	decided, err := s.calls.decide(ctx, historyOf(d, template))
	decision := &Decision{DecideResponse: decided}
	if s.passesOver(err) {
		decision = uncheckedDecision(err)
		decision.call = uncheckedCall(d, template)
		s.calls.update(func(k *known) { k.unchecked = decision.call })
	} else if err != nil {
		return nil, err
	}
	s.calls.tell(Event{Decision: decision})
	return decision, nil
}

// Record takes an HTTP body (a captured stream too), an SDK's response, a slice of its stream
// events, or a *budgetv1.TokenUsage. The reply is nil where the request was not checked, where
// WithFailOpen hides an outage, and WithBackground; its getters are safe to call all the same.
func (s *Session) Record(
	ctx context.Context, response any, options ...RecordOption,
) (*budgetv1.RecordUsageResponse, error) {
	report, err := s.reportOf(response)
	if err != nil {
		return nil, fmt.Errorf("ctxbudget: %w", err)
	}
	k := s.calls.now()
	report.Ticket, report.Unchecked = k.Ticket, k.unchecked
	settings := reportSettings{request: report}
	for _, option := range options {
		option(&settings)
	}
	if len(report.Ticket) == 0 && report.Unchecked == nil {
		return nil, nil
	}
	if !settings.background && report.Unchecked == nil {
		if recorded, err := s.calls.report(ctx, report); !s.passesOver(err) {
			return recorded, err
		}
	}
	s.calls.reportLater(report)
	return nil, nil
}

// RecordError is Record for what an SDK returned as its error, or for an *HTTPError.
func (s *Session) RecordError(
	ctx context.Context, failure error, options ...RecordOption,
) (*budgetv1.RecordUsageResponse, error) {
	if failure == nil {
		return nil, errors.New("ctxbudget: the error is nil; pass a response to Record")
	}
	return s.Record(ctx, failure, options...)
}

func (s *Session) read(request any) (d *draft, whole []byte, err error) {
	d, whole, err = s.reader.read(request)
	if s.calls.begin(d); err != nil {
		return nil, nil, fmt.Errorf("ctxbudget: %w", err)
	}
	s.keys.Store(d.keys())
	return d, whole, nil
}

// reportOf shares no memory with the response, which the caller may reuse while the report waits.
func (s *Session) reportOf(response any) (_ *budgetv1.RecordUsageRequest, err error) {
	var told outcome
	switch value := response.(type) {
	case *budgetv1.TokenUsage:
		usage := &budgetv1.RecordUsageRequest_Usage{Usage: proto.CloneOf(value)}
		return &budgetv1.RecordUsageRequest{Outcome: usage}, nil
	case error:
		told = outcomeOfError(value)
	default:
		if told.body, err = responseBody(response, eventsPerEnd); err != nil {
			return nil, err
		}
	}
	keys, _ := s.keys.Load().([]string)
	return told.withoutKeys(keys).asReport(s.reader.format), nil
}

func (s *Session) passesOver(err error) bool {
	return s.calls.client.settings.failOpen && isOutage(err)
}
