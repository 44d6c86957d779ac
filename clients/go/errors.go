package ctxbudget

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// ErrUnavailable matches, with errors.Is, a call that got no answer within the client's timeout,
// retries included. status.Code gives the gRPC status of any failed call.
var ErrUnavailable = errors.New("ctxbudget: the service is unavailable")

var errClosed = errors.New("ctxbudget: this client is closed; make another")

// An OverBudgetError is Send's answer where a budget has no room for the call. Nothing was sent.
type OverBudgetError struct {
	Budget   string
	ResetsAt time.Time // zero for a budget that never resets
	// What a Transport answers in the provider's place: a 402, in the provider's shape of an error.
	StatusCode int
	Body       []byte
}

func (e *OverBudgetError) Error() string {
	if e.ResetsAt.IsZero() {
		return "ctxbudget: over the budget of " + e.Budget
	}
	return fmt.Sprintf("ctxbudget: over the budget of %s, until %s", e.Budget, e.ResetsAt.UTC().Format(time.RFC3339))
}

var advice = map[codes.Code]string{
	codes.Unauthenticated:  "Set CTXBUDGET_API_KEY to a key that the server knows.",
	codes.Unavailable:      "Check that it runs, and CTXBUDGET_ADDRESS and the TLS settings.",
	codes.DeadlineExceeded: "Check that it runs, or raise the client's timeout.",
}

type callError struct {
	address   string
	status    *status.Status
	overRate  bool // the tenant was still over its rate when the timeout ran out
	storeAway bool // a replica answered, but its store did not
}

func (e *callError) Error() string {
	code := e.status.Code()
	said := fmt.Sprintf("ctxbudget at %s: %s: %s.", e.address, code, e.status.Message())
	if e.storeAway {
		return said // the server's words hold their own advice
	}
	return strings.TrimSpace(said + " " + advice[code])
}

func (e *callError) GRPCStatus() *status.Status { return e.status }

func (e *callError) Is(target error) bool {
	return target == ErrUnavailable && isUnanswered(e.status.Code())
}

func isUnanswered(code codes.Code) bool {
	return code == codes.Unavailable || code == codes.DeadlineExceeded || code == codes.Canceled
}

// isStoreAway tells that a replica refused a report, but holds its charge until the store is back.
func isStoreAway(err error) bool {
	var failure *callError
	return errors.As(err, &failure) && failure.storeAway
}

// isOutage tells a failure that may pass by itself.
func isOutage(err error) bool {
	var failure *callError
	return errors.As(err, &failure) && (failure.overRate || isUnanswered(failure.status.Code()))
}
