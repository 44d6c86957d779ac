package ctxbudget

// What only Go has. tests/clients runs all the clients against a real server.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestTheCallersContextEndsACallEvenWhenFailingOpen(t *testing.T) {
	client := silentClient(t, WithFailOpen(true), WithTimeout(time.Hour))
	session, err := client.Session("s", OpenAIChat)
	if err != nil {
		t.Fatal(err)
	}

	short, stop := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer stop()
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for ctx, want := range map[context.Context]error{short: context.DeadlineExceeded, cancelled: context.Canceled} {
		if _, err := session.Decide(ctx, "{}"); !errors.Is(err, want) || errors.Is(err, ErrUnavailable) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	client.Close()
	if _, err := session.Decide(t.Context(), "{}"); err == nil || !strings.Contains(err.Error(), "closed") {
		t.Errorf("after Close, got %v", err)
	}
}

func TestOnlyLoopbackGoesWithoutTLS(t *testing.T) {
	for address, want := range map[string]bool{
		"127.0.0.1:1": true, "LOCALHOST:1": true, "[::1]:1": true, "dns:///localhost:1": true,
		"ipv4:127.0.0.1:1,127.0.0.2:1": true, "ipv4:127.0.0.1:1,192.0.2.1:1": false,
		"127.0.0.1.example:1": false, "dns://127.0.0.1:53/ctxbudget:1": false,
	} {
		if isLoopback(address) != want {
			t.Errorf("isLoopback(%q) is not %v", address, want)
		}
	}
}

type sdkEvent struct{ raw string }

func (e sdkEvent) RawJSON() string { return e.raw }

func TestALongSliceOfEventsIsRecordedByItsEnds(t *testing.T) {
	events := make([]sdkEvent, 10_000)
	for i := range events {
		events[i].raw = fmt.Sprintf("{\n\"n\": %d}", i)
	}
	body, err := responseBody(events, eventsPerEnd)
	lines := strings.Fields(string(body))
	if err != nil || len(lines) != 2*eventsPerEnd || lines[0] != `{"n":0}` || lines[len(lines)-1] != `{"n":9999}` {
		t.Errorf("got %d lines and %v", len(lines), err)
	}
}

func TestAnUnreadResponseIsRefused(t *testing.T) {
	for _, response := range []any{&http.Response{}, strings.NewReader("{}"), []string{"data: {}"}} {
		if _, err := responseBody(response, eventsPerEnd); err == nil {
			t.Errorf("a %T was taken", response)
		}
	}
}

type codedError struct{ Code int }

func (codedError) Error() string { return "coded" }

type awsError struct{ error }

func (awsError) HTTPStatusCode() int { return 413 }

func TestTheStatusIsFoundInWrappedErrors(t *testing.T) {
	plain := errors.New("plain")
	for err, want := range map[error]uint32{
		&HTTPError{StatusCode: 400}: 400, codedError{429}: 429, codedError{7}: 0, awsError{plain}: 413, plain: 0,
	} {
		if got := providerError(fmt.Errorf("wrapped: %w", err)).Status; got != want {
			t.Errorf("%T: got %d, want %d", err, got, want)
		}
	}
}

type sdkError struct {
	error
	sdkEvent
}

func TestAnErrorsBodyIsPreferredToItsText(t *testing.T) {
	text := errors.New("text")
	for err, want := range map[error]string{
		sdkError{text, sdkEvent{"body"}}:          "body",
		sdkError{text, sdkEvent{}}:                "text",
		&url.Error{URL: "?key=secret", Err: text}: "text",
	} {
		if got := string(providerError(err).Body); got != want {
			t.Errorf("%T: got %q, want %q", err, got, want)
		}
	}
}
