package ctxbudget

import (
	"context"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

var outage = &callError{status: status.New(codes.Unavailable, "")}

// queueOnly is a client with no channel, whose time a test can therefore control.
func queueOnly(t *testing.T) *Client {
	c := &Client{settings: settings{timeout: 10 * time.Second, logger: slog.New(slog.DiscardHandler)}, open: t.Context()}
	c.reports = newReports(c)
	return c
}

func TestReportsOutlastAnOutageInOrderAndHoldUpNoStep(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, began := queueOnly(t), time.Now()
		var order []int
		for number := range mostWaitingReports + 1 {
			client.reports.add(&budgetv1.RecordUsageRequest{SessionId: "s"}, func(context.Context) error {
				if time.Since(began) < 9*time.Minute {
					return outage
				}
				order = append(order, number)
				return nil
			})
		}
		if client.reports.waitFor(t.Context(), "s"); time.Since(began) > 50*time.Millisecond {
			t.Errorf("a step waited for %v", time.Since(began))
		}
		if client.Flush(t.Context()) == nil {
			t.Error("a flush succeeded while reports were waiting")
		}
		client.work.wait(t.Context(), time.Hour)
		if dropped := client.reports.dropped.Load(); len(order) != mostWaitingReports || !slices.IsSorted(order) || dropped != 1 {
			t.Errorf("sent %d and dropped %d", len(order), dropped)
		}
	})
}

func TestAReportThatIsTooLargeOrTooOldIsDroppedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, began := queueOnly(t), time.Now()
		client.reports.add(&budgetv1.RecordUsageRequest{Ticket: make([]byte, mostWaitingBytes)}, nil)
		client.reports.add(&budgetv1.RecordUsageRequest{}, func(context.Context) error { return outage })
		client.work.wait(t.Context(), time.Hour)
		if dropped := client.reports.dropped.Load(); dropped != 2 || time.Since(began) != reportLifetime {
			t.Errorf("dropped %d after %v", dropped, time.Since(began))
		}
	})
}
