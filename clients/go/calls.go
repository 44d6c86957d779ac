package ctxbudget

import (
	"context"
	"regexp"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

var responseIDs = map[Format]*regexp.Regexp{
	OpenAIResponses:   regexp.MustCompile(`"id"\s*:\s*"(resp_[\w=+/-]+)"`),
	AnthropicMessages: regexp.MustCompile(`"id"\s*:\s*"(msg_[\w=+/-]+)"`),
}

// calls makes a conversation's RPCs, and keeps their answers in it.
type calls struct {
	*conversation
	client   *Client
	settings sessionSettings
	inStep   bool // a step leaves every cut to Fit, and goes on without the service if it must
}

func (c calls) options() []grpc.CallOption {
	if c.inStep {
		return []grpc.CallOption{hurried{}}
	}
	return nil
}

func (c calls) decideRequest(format Format, body, afterTicket []byte) *budgetv1.DecideRequest {
	request, k := proto.CloneOf(c.settings.template), c.now()
	request.SessionId, request.Generation, request.Lesson, request.WillFit = k.SessionID, k.Generation, k.lesson, c.inStep
	request.Prompt = &budgetv1.Prompt{
		AfterTicket: afterTicket,
		Content: &budgetv1.Prompt_ProviderRequest{
			ProviderRequest: &budgetv1.ProviderRequest{Format: format, Body: body},
		},
	}
	return request
}

// decideAfter asks on top of an earlier ticket. No answer and no error: the whole prompt is needed.
func (c calls) decideAfter(ctx context.Context, format Format, body, ticket []byte) (*budgetv1.DecideResponse, error) {
	if len(ticket) == 0 || len(body) > maxHistoryBytes {
		return nil, nil
	}
	decided, err := c.client.RPC().Decide(ctx, c.decideRequest(format, body, ticket), c.options()...)
	if status.Code(err) == codes.FailedPrecondition {
		return nil, nil
	}
	return decided, err
}

// decide prices the request as it is, and sends only its new messages where it can.
func (c calls) decide(ctx context.Context, request history) (decided *budgetv1.DecideResponse, err error) {
	k := c.now()
	if follows := request.follows(); follows != "" {
		decided, err = c.decideAfter(ctx, request.format, request.whole(), k.ticketAfter(follows))
	} else if last := k.shortcut; last.isExtendedBy(request) && last.entries == nil {
		decided, err = c.decideAfter(ctx, request.format, request.appended(last.count), last.ticket)
		// Only the whole prompt gives the Plan and Shrink that a harness needs to compact by hand.
		if action := decided.GetAction(); !c.inStep && (action == CannotFit || (action == Compact && decided.Plan == nil)) {
			decided = nil
		}
	}
	if decided == nil && err == nil {
		decided, err = c.client.RPC().Decide(ctx, c.decideRequest(request.format, request.whole(), nil), c.options()...)
	}
	if err == nil {
		c.priced(decided.Ticket, shortcut{}.movedTo(request, decided.Ticket))
	}
	return decided, err
}

// waitForReports waits only briefly: they make the next answer better, but it can do without.
func (c calls) waitForReports(ctx context.Context) {
	c.client.reports.waitFor(ctx, c.now().SessionID)
}

func (c calls) report(ctx context.Context, report *budgetv1.RecordUsageRequest) (*budgetv1.RecordUsageResponse, error) {
	c.waitForReports(ctx)
	report.SessionId = c.now().SessionID
	return c.deliver(ctx, report, c.options()...)
}

func (c calls) reportLater(report *budgetv1.RecordUsageRequest) {
	if id := c.idOfResponse(report); id != "" {
		c.update(func(k *known) { k.isAnswered, k.unreported = true, appendKeeping(k.unreported, id, responsesKept) })
	}
	report.SessionId = c.now().SessionID
	c.client.reports.add(report, func(ctx context.Context) error {
		_, err := c.deliver(ctx, report, triedOnce{})
		return err
	})
}

func (c calls) deliver(
	ctx context.Context, report *budgetv1.RecordUsageRequest, options ...grpc.CallOption,
) (*budgetv1.RecordUsageResponse, error) {
	dropped := &c.client.reports.dropped
	report.ReportsDropped, report.Lesson = dropped.Swap(0), c.now().lesson
	recorded, err := c.client.RPC().RecordUsage(ctx, report, options...)
	if err != nil {
		dropped.Add(report.ReportsDropped)
		return nil, err
	}
	id := c.idOfResponse(report)
	c.update(func(k *known) {
		if k.lesson = recorded.Lesson; id != "" && len(recorded.NextTicket) > 0 {
			k.Responses = appendKeeping(k.Responses, keptResponse{id, recorded.NextTicket}, responsesKept)
		}
	})
	return recorded, nil
}

// idOfResponse is empty unless a later request may follow that response.
func (c calls) idOfResponse(report *budgetv1.RecordUsageRequest) string {
	response := report.GetProviderResponse()
	followable := c.now().followable || response.GetFormat() == OpenAIResponses
	if pattern := responseIDs[response.GetFormat()]; followable && pattern != nil {
		if found := pattern.FindSubmatch(response.Body); found != nil {
			return string(found[1])
		}
	}
	return ""
}
