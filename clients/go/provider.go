package ctxbudget

import (
	"context"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// A provider is the way to the agent's model.
type provider interface {
	// ask sends the agent's request. A nil body stands for the caller's own, untouched.
	ask(ctx context.Context, body []byte, watch watch) reply
	// summarise reads its reply to the end. It may be called after the request has ended.
	summarise(ctx context.Context, body []byte, call *budgetv1.SummaryCall) reply
	// refuse gives what the caller gets in place of an answer, where a budget has no room.
	refuse(refusal *budgetv1.BudgetRefusal) reply
}

// A reply is what the caller is to get, with what the service is to be told of it.
type reply struct {
	value    any
	err      error
	outcome  *outcome              // nil for a stream, which reports itself when it ends
	remedies []budgetv1.RemedyKind // of the request that it answers
}

func failedWith(err error) reply {
	failure := outcomeOfError(err)
	return reply{err: err, outcome: &failure}
}

func (r reply) refused() bool { return r.outcome != nil && r.outcome.refused }

// A watch says what to do with a reply that turns out to be a stream.
type watch struct {
	ended     func(outcome)
	mayCure   bool // the request may be sent again, so the stream's opening is worth holding
	hideUsage bool // the chunk with the usage was our idea, and the caller does not expect it
}
