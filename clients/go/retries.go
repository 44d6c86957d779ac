package ctxbudget

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// hurried marks a call that an agent's request waits for, and goes on without if it must. It waits
// out an outage for only a part of the timeout. After a call that got no answer at all, hurried
// ones are not made for some timeouts, so that a hung service slows few steps.
type hurried struct{ grpc.EmptyCallOption }

// triedOnce marks a call whose caller waits out an outage in its own way.
type triedOnce struct{ grpc.EmptyCallOption }

const (
	hurriedDivisor  = 5
	skippedTimeouts = 3
)

// health is how the last calls of some methods went.
type health struct {
	answers atomic.Uint64
	failing atomic.Bool // the last one ran out of retries
	silence atomic.Pointer[silence]
}

// A silence is a call that got no answer, and the time until which hurried calls are not made.
type silence struct {
	err   error
	until time.Time
}

// retrying is the connection under the generated stubs. The service has no streams.
type retrying struct {
	grpc.ClientConnInterface
	client *Client
}

// Invoke retries until the timeout. gRPC's own retries end after five, too soon for a Redis failover.
func (r retrying) Invoke(caller context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	c, health := r.client, &r.client.others
	if method == budgetv1.BudgetService_Decide_FullMethodName || method == budgetv1.BudgetService_Fit_FullMethodName {
		health = &c.checks
	}
	began, answers, timeout := time.Now(), health.answers.Load(), c.settings.timeout
	isHurried := slices.Contains(options, grpc.CallOption(hurried{}))
	if last := health.silence.Load(); last != nil && isHurried && began.Before(last.until) {
		return last.err
	}
	// How long it waits out an outage. A try at the timeout's very end would look like a silence.
	patience := timeout - timeout/10
	switch {
	case slices.Contains(options, grpc.CallOption(triedOnce{})):
		patience, options = 0, nil
	case isHurried:
		patience, options = timeout/hurriedDivisor, nil
	}
	if health.failing.Load() && (isHurried || c.settings.failOpen) {
		patience = 0 // an agent that may go on unchecked waits for an outage once, not at every step
	}
	ctx, cancel := context.WithDeadline(c.authorized(caller, isHurried), began.Add(timeout))
	defer cancel()

	for longest := 50 * time.Millisecond; ; longest = min(2*longest, time.Second) {
		tried := c.channels.invoke(ctx, method, request.(proto.Message), reply.(proto.Message), options)
		if tried.err == nil {
			health.answers.Add(1)
			health.failing.Store(false)
			health.silence.Store(nil)
			proto.Merge(reply.(proto.Message), tried.reply)
			return nil
		}
		if c.channels.isClosed.Load() {
			return errClosed
		}
		if ended := callerEnded(caller); ended != nil {
			return fmt.Errorf("ctxbudget: %w (%v)", ended, tried.err)
		}
		failure := &callError{address: c.settings.address, status: status.Convert(tried.err)}
		failure.storeAway = len(tried.trailer.Get("store-away")) > 0
		pause := longest/2 + rand.N(longest/2)
		switch code, asked := failure.status.Code(), tried.trailer.Get("retry-after-ms"); {
		case code == codes.ResourceExhausted && len(asked) > 0:
			milliseconds, _ := strconv.ParseUint(asked[0], 10, 32) // 0 if it is no number
			pause += time.Duration(milliseconds) * time.Millisecond
			if failure.overRate = true; time.Since(began)+pause >= timeout {
				return failure
			}
		// A replica that stops cancels the calls that it has not yet begun.
		case code == codes.Unavailable || code == codes.Canceled:
			if time.Since(began)+pause >= patience {
				health.failing.Store(true)
				return failure
			}
		// One slow request is no silence, where others were answered meanwhile.
		case code == codes.DeadlineExceeded && health.answers.Load() == answers:
			health.silence.Store(&silence{failure, time.Now().Add(skippedTimeouts * timeout)})
			return failure
		default:
			return failure
		}
		sleep(ctx, pause, nil)
	}
}

// authorized adds the key. The caller's context may carry credentials that are meant for another
// service, above all where it is the context of a call to a provider.
func (c *Client) authorized(ctx context.Context, ofProviderCall bool) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx) // a copy
	if !ok || ofProviderCall {
		md = metadata.MD{}
	}
	if key := c.settings.apiKey; key != "" {
		md.Set("authorization", "Bearer "+key)
	}
	return metadata.NewOutgoingContext(ctx, md)
}

// callerEnded also reads the clock, as the server may notice a deadline before the context does.
func callerEnded(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil && !time.Now().Before(deadline) {
		return context.DeadlineExceeded
	}
	return ctx.Err()
}
