package ctxbudget

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	mostWaitingReports = 1000
	mostWaitingBytes   = 64 << 20
	reportLifetime     = 10 * time.Minute
	// One failed attempt may be a replica that is stopping. After this many it is an outage.
	attemptsBeforeStall = 2
)

var errQueueFull = errors.New("too many reports are waiting")

// reports sends those that no agent waits for, and holds them through an outage. Those of one
// session go out in order.
type reports struct {
	client  *Client
	dropped atomic.Uint32 // since the service was last told

	mu           sync.Mutex
	last         map[string]chan struct{} // by session id; closed once its last report is done
	count, bytes int
	lastTicketed time.Time // when a report with a ticket was last added
	// flowing ends when reports stop getting through, so that no step waits for them then.
	flowing context.Context
	stall   context.CancelFunc
	// storeAway is closed, and replaced, whenever a replica says that its store is away.
	storeAway chan struct{}
}

func newReports(client *Client) *reports {
	r := &reports{client: client, last: map[string]chan struct{}{}, storeAway: make(chan struct{})}
	r.flowing, r.stall = context.WithCancel(context.Background())
	return r
}

func (r *reports) add(report *budgetv1.RecordUsageRequest, send func(context.Context) error) {
	sessionID, size := report.SessionId, proto.Size(report)
	r.mu.Lock()
	if r.count >= mostWaitingReports || r.bytes+size > mostWaitingBytes {
		r.mu.Unlock()
		r.drop(errQueueFull)
		return
	}
	defer r.mu.Unlock()
	r.count, r.bytes = r.count+1, r.bytes+size
	if report.Unchecked != nil {
		sessionID = "" // it teaches the service nothing, so no step is to wait for it
	} else {
		r.lastTicketed = time.Now()
	}
	before, done := r.last[sessionID], make(chan struct{})
	r.last[sessionID] = done
	r.client.work.start(done, func() {
		// The time in line counts, or an outage would keep a long queue for hours.
		ctx, cancel := context.WithTimeout(r.client.open, reportLifetime)
		defer cancel()
		var isHeld bool // a replica has its charge
		noting := func(ctx context.Context) error {
			err := send(ctx)
			isHeld = isHeld || isStoreAway(err)
			return err
		}
		if before != nil {
			r.waitInLine(ctx, before, noting)
		}
		if err := r.deliver(ctx, noting); err != nil && !(isHeld && r.client.open.Err() != nil) {
			r.drop(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.count, r.bytes = r.count-1, r.bytes-size
		if r.last[sessionID] == done {
			delete(r.last, sessionID)
		}
	})
}

// waitInLine gives a replica the report early if the store is away, so that it is charged even if
// this client ends. It keeps its place, as the replica may end first. A repeat is not charged again.
func (r *reports) waitInLine(ctx context.Context, before <-chan struct{}, send func(context.Context) error) {
	for {
		r.mu.Lock()
		storeAway := r.storeAway
		r.mu.Unlock()
		select {
		case <-before:
			return
		case <-storeAway:
			if err := send(ctx); !isOutage(err) || isStoreAway(err) {
				<-before
				return
			}
		}
	}
}

func (r *reports) deliver(ctx context.Context, send func(context.Context) error) error {
	for attempts, longest := 1, 50*time.Millisecond; ; attempts, longest = attempts+1, min(2*longest, 5*time.Second) {
		err := send(ctx)
		r.mu.Lock()
		if isStoreAway(err) {
			close(r.storeAway)
			r.storeAway = make(chan struct{})
		}
		if err == nil && r.flowing.Err() != nil {
			r.flowing, r.stall = context.WithCancel(context.Background())
		} else if isOutage(err) && attempts >= attemptsBeforeStall {
			r.stall()
		}
		r.mu.Unlock()
		if !isOutage(err) || !sleep(ctx, longest/2+rand.N(longest/2), nil) {
			return err
		}
	}
}

func (r *reports) drop(err error) {
	r.dropped.Add(1)
	r.client.warn("a report was lost", err)
}

// areHopeless tells that the service is away, and has not been seen within the timeout.
func (r *reports) areHopeless() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.flowing.Err() != nil && time.Since(r.lastTicketed) > r.client.settings.timeout
}

// waitFor waits, for a tenth of the timeout at most, for the reports that one session has in line.
func (r *reports) waitFor(ctx context.Context, sessionID string) {
	r.mu.Lock()
	done, flowing, stall := r.last[sessionID], r.flowing, r.stall
	r.mu.Unlock()
	if done == nil {
		return
	}
	select {
	case <-done:
	case <-ctx.Done():
	case <-flowing.Done():
	case <-time.After(r.client.settings.timeout / 10):
		stall()
	}
}
