package ctxbudget

// A replica that freezes keeps its connection, and the calls on it get no answer. A new channel
// never picks it, as it does not finish its handshake. So a call that is slow is made again on a new
// channel, which takes the old one's place if it answers first. Every RPC is safe to repeat.

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

const betweenChannels = time.Second

type channels struct {
	dial       func() (*grpc.ClientConn, error)
	hedgeAfter time.Duration // and a second more for each megabyte of the request

	mu         sync.Mutex
	current    *channel
	lastDialed time.Time
	isClosed   atomic.Bool
	all        sync.Map // every channel that is open
}

// A channel is closed by the last call on it, unless it is the current one.
type channel struct {
	*grpc.ClientConn
	calls int
}

// An attempt is how one call on one channel ended.
type attempt struct {
	reply   proto.Message
	trailer metadata.MD
	err     error
}

func (a attempt) isAnswer() bool { return !isUnanswered(status.Code(a.err)) }

// invoke fills a new message of the reply's type, since two calls may be under way at once.
func (cs *channels) invoke(ctx context.Context, method string, request, reply proto.Message, options []grpc.CallOption) attempt {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	try := func(on *channel) (a attempt) {
		a.reply = reply.ProtoReflect().New().Interface()
		a.err = on.Invoke(ctx, method, request, a.reply, append([]grpc.CallOption{grpc.Trailer(&a.trailer)}, options...)...)
		return a
	}
	first := cs.acquire(nil)
	defer cs.release(first, nil)
	if len(options) > 0 { // the caller's own options may point to memory that one call is to fill
		return try(first)
	}

	hedged := make(chan attempt, 1)
	timer := time.AfterFunc(cs.hedgeAfter+time.Second*time.Duration(proto.Size(request))/1e6, func() {
		defer close(hedged)
		second := cs.acquire(first)
		for second == nil && sleep(ctx, betweenChannels/10, nil) {
			second = cs.acquire(first)
		}
		if second == nil {
			return
		}
		var beaten *channel
		if a := try(second); a.isAnswer() {
			hedged <- a
			beaten = first
			cancel()
		}
		cs.release(second, beaten)
	})
	own := try(first)
	if timer.Stop() {
		return own
	}
	// A call that has failed is retried, which is no slower than waiting for the other.
	cancel()
	if other, won := <-hedged; won && !own.isAnswer() {
		return other
	}
	return own
}

// acquire gives a channel other than avoided, or nil if it is too soon for a new one.
func (cs *channels) acquire(avoided *channel) *channel {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	chosen := cs.current
	if chosen == avoided {
		if cs.isClosed.Load() || time.Since(cs.lastDialed) < betweenChannels {
			return nil
		}
		conn, err := cs.dial()
		if err != nil {
			return nil
		}
		chosen, cs.lastDialed = &channel{ClientConn: conn}, time.Now()
		cs.all.Store(chosen, nil)
	}
	chosen.calls++
	return chosen
}

// release ends a call on a channel, which takes the place of one that it has beaten. A call is still
// counted on that one, and will close it.
func (cs *channels) release(used, beaten *channel) {
	cs.mu.Lock()
	if cs.current == beaten {
		cs.current = used
	}
	used.calls--
	isSpent := used.calls == 0 && used != cs.current
	cs.mu.Unlock()
	if isSpent {
		cs.all.Delete(used)
		used.Close()
	}
}

func (cs *channels) close() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.isClosed.Store(true)
	for each := range cs.all.Range {
		each.(*channel).Close()
	}
}
