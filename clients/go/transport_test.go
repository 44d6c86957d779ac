package ctxbudget

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// silentClient has a service that takes connections and never answers.
func silentClient(t *testing.T, options ...Option) *Client {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(append(options, WithAddress(silent.Addr().String()))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close(); silent.Close() })
	return client
}

type providerFunc func(*http.Request)

func (see providerFunc) RoundTrip(request *http.Request) (*http.Response, error) {
	see(request)
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func chat(texts ...string) string {
	var messages []string
	for _, text := range texts {
		messages = append(messages, fmt.Sprintf(`{"role": "user", "content": %q}`, text))
	}
	return `{"model": "m", "messages": [` + strings.Join(messages, ", ") + `]}`
}

func post(ctx context.Context, transport http.RoundTripper, body string) error {
	request, _ := http.NewRequestWithContext(ctx, "POST", "http://localhost/v1/chat/completions", strings.NewReader(body))
	_, err := transport.RoundTrip(request)
	return err
}

func TestAHungServiceIsWaitedForOnceAndAPanickingCallbackBreaksNothing(t *testing.T) {
	var logged bytes.Buffer
	client := silentClient(t, WithTimeout(200*time.Millisecond), WithLogger(slog.New(slog.NewTextHandler(&logged, nil))))
	var sent, sessions []string
	transport := client.Transport(providerFunc(func(request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		sent = append(sent, string(body))
	}), WithOnEvent(func(event Event) {
		sessions = append(sessions, event.SessionID)
		panic("a bug in the harness")
	}))
	for range 2 {
		if err := post(ContextWithSession(t.Context(), "named"), transport, chat("a")); err != nil {
			t.Fatal(err)
		}
	}
	if !slices.Equal(sent, []string{chat("a"), chat("a")}) || !slices.Equal(sessions, []string{"named", "named"}) {
		t.Errorf("sent %q in the sessions %q", sent, sessions)
	}
	if text := logged.String(); strings.Count(text, "without the service") != 1 || strings.Count(text, "a bug in") != 1 {
		t.Errorf("logged %s", text)
	}
}

func TestACallerThatGivesUpSendsNothing(t *testing.T) {
	transport := silentClient(t, WithTimeout(time.Hour)).Transport(providerFunc(func(*http.Request) {
		t.Error("the request was sent")
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if err := post(ctx, transport, chat("a")); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestURLsGiveTheFormatTheHostTheModelAndTheSummarysURL(t *testing.T) {
	for address, want := range map[string]string{
		"/v1/chat/completions":                                    "OPENAI_CHAT h  /v1/chat/completions",
		"/big/v1/messages/":                                       "ANTHROPIC_MESSAGES h/big  /big/v1/messages/",
		"/abcdefghijklmnopqrstuvwxyz/responses":                   "OPENAI_RESPONSES h/71c480df  /abcdefghijklmnopqrstuvwxyz/responses",
		"/openai/deployments/prod/chat/completions?api-version=1": "OPENAI_CHAT h/openai/deployments/prod prod /openai/deployments/a%2Fb/chat/completions?api-version=1",
		"/v1beta/models/g:streamGenerateContent?alt=sse&key=k":    "GEMINI h g /v1beta/models/a%2Fb:generateContent?key=k",
		"/publishers/anthropic/models/claude@1:streamRawPredict":  "ANTHROPIC_MESSAGES h/publishers claude@1 /publishers/anthropic/models/a%2Fb:rawPredict",
		"/model/arn%3Aa%2Fc/converse-stream":                      "BEDROCK_CONVERSE h arn:a/c /model/a%2Fb/converse",
		"/publishers/anthropic/models/count-tokens:rawPredict":    "",
		"/v1/messages/count_tokens":                               "",
		"/v1/responses/input_tokens":                              "",
	} {
		parsed, _ := url.Parse("http://h" + address)
		got := ""
		if route, ok := routeOf(parsed); ok {
			summary := strings.TrimPrefix(route.summaryURL(&budgetv1.SummaryCall{Model: "a/b"}), "http://h")
			got = fmt.Sprintf("%s %s %s %s", strings.TrimPrefix(route.format.String(), "FORMAT_"), route.host, route.model, summary)
		}
		if got != want {
			t.Errorf("%s: got %q", address, got)
		}
	}
}
