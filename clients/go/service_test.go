package ctxbudget

// Goroutines and contexts, against a real service. tests/clients/test_go_client.py starts one.

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A slowProvider holds its summaries back until it is released.
type slowProvider struct {
	*httptest.Server
	summaries atomic.Int32
	asked     chan struct{}
	release   func()
	lastTurn  atomic.Value
}

func newSlowProvider(t *testing.T) *slowProvider {
	released := make(chan struct{})
	p := &slowProvider{asked: make(chan struct{}, 100), release: sync.OnceFunc(func() { close(released) })}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request, _ := readDraft(OpenAIChat, body)
		if last := request.messages[len(request.messages)-1].raw; strings.Contains(strings.ToLower(string(last)), "summarise") {
			p.summaries.Add(1)
			p.asked <- struct{}{}
			select {
			case <-released:
			case <-r.Context().Done():
			}
		} else {
			p.lastTurn.Store(string(body))
		}
		io.WriteString(w, `{"choices": [{"finish_reason": "stop", "message": {"content": "<summary>One grain ship a day.</summary>"}}]}`)
	}))
	t.Cleanup(func() { p.release(); p.Close() })
	return p
}

func realClient(t *testing.T, timeout time.Duration) *Client {
	if os.Getenv("CTXBUDGET_TEST_SERVICE") == "" {
		t.Skip("it needs a service: run tests/clients/test_go_client.py")
	}
	client, err := NewClient(WithTimeout(timeout))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func (p *slowProvider) post(ctx context.Context, through *http.Client, body string) (*http.Response, error) {
	request, _ := http.NewRequestWithContext(ctx, "POST", p.URL+"/v1/chat/completions", strings.NewReader(body))
	response, err := through.Do(request)
	if err == nil {
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
	}
	return response, err
}

// wasSummarized allows for other remedies, as a typed message may get passages too.
func wasSummarized(response *http.Response) bool {
	return strings.Contains(response.Header.Get(FittedHeader), "summarized")
}

// cancelledAtSummary gives a context that ends once the provider has been asked for a summary.
func (p *slowProvider) cancelledAtSummary(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		select {
		case <-p.asked:
		case <-ctx.Done():
		}
	}()
	return ctx
}

func TestACancelledRequestLeavesItsSummaryRunningAndItsRetryPaysForNoSecond(t *testing.T) {
	for _, via := range []string{"Transport", "Send"} {
		t.Run(via, func(t *testing.T) {
			client, provider, body := realClient(t, time.Minute), newSlowProvider(t), logChat(12, rand.Text())
			told := 0 // with no lock, as a callback need have none
			options := []SessionOption{WithCompactAtTokens(9000), WithOnEvent(func(event Event) {
				if event.Summary != nil {
					told++
				}
			})}
			fitting := &http.Client{Transport: client.Transport(nil, options...), Timeout: time.Minute}
			session, _ := client.Session(rand.Text(), OpenAIChat, options...)
			step := func(ctx context.Context) (err error) {
				if via == "Transport" {
					_, err = provider.post(ctx, fitting, body)
					return err
				}
				_, err = session.Send(ctx, body, func(ctx context.Context, body []byte) (any, error) {
					request, _ := http.NewRequestWithContext(ctx, "POST", provider.URL, strings.NewReader(string(body)))
					return http.DefaultClient.Do(request)
				})
				return err
			}

			if err := step(provider.cancelledAtSummary(t)); !errors.Is(err, context.Canceled) {
				t.Fatalf("got %v", err)
			}
			time.AfterFunc(500*time.Millisecond, provider.release)
			if err := step(t.Context()); err != nil {
				t.Fatal(err)
			}
			sent, _ := provider.lastTurn.Load().(string)
			if count := provider.summaries.Load(); count != 1 || told != 1 || !strings.Contains(sent, "One grain ship") {
				t.Errorf("%d summary calls, of which %d were told, and then %.300s", count, told, sent)
			}
		})
	}
}

func TestCloseGivesUpASummaryAndLeavesNoGoroutine(t *testing.T) {
	provider, base, body := newSlowProvider(t), &http.Transport{DisableKeepAlives: true}, logChat(12, rand.Text())
	before := runtime.NumGoroutine()
	client := realClient(t, 3*time.Second)
	fitting := &http.Client{Transport: client.Transport(base, WithContextWindow(12000))}
	if _, err := provider.post(t.Context(), fitting, logChat(1, keeper)); err != nil {
		t.Fatal(err)
	}
	if _, err := provider.post(provider.cancelledAtSummary(t), fitting, body); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	client.Close()
	for began := time.Now(); runtime.NumGoroutine() > before; time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > 10*time.Second {
			stacks := make([]byte, 1<<20)
			t.Fatalf("%d goroutines before, and now:\n%s", before, stacks[:runtime.Stack(stacks, true)])
		}
	}

	// The service was told, so the next caller does not wait for the lease to run out.
	provider.release()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	next := &http.Client{Transport: realClient(t, time.Minute).Transport(base, WithContextWindow(12000))}
	if response, err := provider.post(ctx, next, body); err != nil || !wasSummarized(response) {
		t.Errorf("got %v and %v", response, err)
	}
}

func TestAgentsThatShareATransportEachKeepTheirSession(t *testing.T) {
	provider := newSlowProvider(t)
	provider.release()
	var sessions sync.Map
	remember := WithOnEvent(func(event Event) { sessions.Store(event.SessionID, nil) })
	fitting := &http.Client{Transport: realClient(t, time.Minute).Transport(nil, WithContextWindow(12000), remember)}
	var agents sync.WaitGroup
	for range 4 {
		agents.Go(func() {
			task := rand.Text()
			for days := range 16 {
				body := strings.Replace(logChat(days, keeper), "Read the log.", task, 1)
				response, err := provider.post(t.Context(), fitting, body)
				if err != nil || (days == 15 && !wasSummarized(response)) {
					t.Errorf("day %d: got %v and %v", days, response, err)
				}
			}
		})
	}
	agents.Wait()
	count := 0
	for range sessions.Range {
		count++
	}
	if count != 4 {
		t.Errorf("there were %d sessions", count)
	}
}
