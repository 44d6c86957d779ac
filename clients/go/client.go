// Package ctxbudget makes an agent's requests fit the model's context window, with the help of the
// ctxbudget service. Client.Transport does that for any SDK that takes an HTTP client, Session.Send
// around any function, and Session.Decide and Session.Record leave the rewriting to the caller.
package ctxbudget

import (
	"context"
	"fmt"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	maxRequestBytes = 32 << 20
	// How long Flush and Close wait for a service that seems not to run at all.
	shortFlush = 2 * time.Second
)

// A Client is safe for concurrent use, and one per process is enough.
type Client struct {
	settings settings
	channels channels
	reports  *reports
	work     work
	untold   untold
	open     context.Context // ends when Close has waited long enough
	abandon  context.CancelFunc

	checks, others   health   // of Decide and Fit, and of the other methods, which need the store
	lastWarned       sync.Map // by kind of trouble, when it was last met
	takesUsageOption sync.Map // by host and model, whether it takes stream_options, where that is known
}

// NewClient reads the CTXBUDGET_* variables, which options override. It connects at the first call.
func NewClient(options ...Option) (*Client, error) {
	s, err := newSettings(options)
	if err != nil {
		return nil, fmt.Errorf("ctxbudget: %w", err)
	}
	credentials, err := s.credentials()
	if err != nil {
		return nil, fmt.Errorf("ctxbudget: %w", err)
	}
	c := &Client{settings: s}
	c.reports = newReports(c)
	c.open, c.abandon = context.WithCancel(context.Background())
	dial := []grpc.DialOption{
		grpc.WithTransportCredentials(credentials),
		grpc.WithResolvers(resolverBuilder("dns"), resolverBuilder("ipv4")),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"round_robin":{}}]}`),
		// Fit answers with a whole request.
		grpc.WithDefaultCallOptions(grpc.MaxCallSendMsgSize(maxRequestBytes), grpc.MaxCallRecvMsgSize(2*maxRequestBytes)),
		// By default a restarted replica stays unused for up to two minutes.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{
				BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second,
			},
			MinConnectTimeout: 20 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{
			Time: 15 * time.Second, Timeout: 5 * time.Second,
		}),
	}
	if isLoopback(s.address) {
		dial = append(dial, grpc.WithNoProxy())
	}
	c.channels.dial = func() (*grpc.ClientConn, error) { return grpc.NewClient(s.address, dial...) }
	conn, err := c.channels.dial()
	if err != nil {
		return nil, fmt.Errorf("ctxbudget: CTXBUDGET_ADDRESS must be HOST:PORT: %w", err)
	}
	c.channels.current, c.channels.hedgeAfter = &channel{ClientConn: conn}, s.timeout/10
	c.channels.all.Store(c.channels.current, nil)
	return c, nil
}

// RPC gives the plain RPCs, with this client's key, timeout, retries and errors.
func (c *Client) RPC() budgetv1.BudgetServiceClient {
	return budgetv1.NewBudgetServiceClient(retrying{client: c})
}

// Flush waits for the reports and summaries that are in the background. It fails if ctx ends or the
// client's timeout passes first, or sooner if the service is down; they then go on.
func (c *Client) Flush(ctx context.Context) error {
	defer c.tellUntold(nil)
	first := min(shortFlush, c.settings.timeout)
	err := c.work.wait(ctx, first)
	if err != nil && !c.reports.areHopeless() {
		err = c.work.wait(ctx, c.settings.timeout-first)
	}
	if err != nil {
		return fmt.Errorf("ctxbudget: reports or summaries are still under way: %w", err)
	}
	return nil
}

// Close flushes, gives up what is still in the background, and ends the connections. Calls under way fail.
func (c *Client) Close() error {
	_ = c.Flush(context.Background()) // a report that is lost is logged
	c.abandon()
	_ = c.work.wait(context.Background(), 2*farewell) // only a Call that ignores its context takes longer
	c.channels.close()
	return nil
}
