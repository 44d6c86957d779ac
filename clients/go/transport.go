package ctxbudget

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// All request headers that begin with "X-Ctxbudget-" are removed before the request goes out.
const (
	// SessionHeader names the session of a request.
	SessionHeader = "X-Ctxbudget-Session"
	// LabelHeader, followed by a label's name, adds that label to a request.
	LabelHeader = "X-Ctxbudget-Label-"
	// FittedHeader is on the response to a request that was changed, and names the remedies.
	FittedHeader = "X-Ctxbudget-Fitted"
)

type sessionKey struct{}

// ContextWithSession names the session of the model calls that are made with the context.
// SessionHeader does the same for one request, and wins.
func ContextWithSession(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, sessionKey{}, id)
}

// A Transport makes each model call fit its context window, and lets all other requests pass. Any
// number of agents may share it. Without the service, requests go out unchecked.
type Transport struct {
	client   *Client
	base     http.RoundTripper
	settings sessionSettings
	memory   atomic.Pointer[memory]
}

// Transport wraps base, or http.DefaultTransport if that is nil:
//
//	&http.Client{Transport: client.Transport(nil)}
//
// A state given WithState that cannot be read is logged; Restore returns the error instead.
func (c *Client) Transport(base http.RoundTripper, options ...SessionOption) *Transport {
	t := &Transport{client: c, base: base, settings: newSessionSettings(options, true)}
	t.memory.Store(newMemory(t.settings.mostConversations))
	if base == nil {
		t.base = http.DefaultTransport
	}
	if err := t.Restore(t.settings.saved); err != nil {
		c.warn("the transport starts without its saved state", err)
	}
	return t
}

// Save gives JSON for Restore. Its views are sealed, and only their histories open them.
func (t *Transport) Save() []byte { return t.memory.Load().save() }

// Restore replaces what the transport remembers with what Save returned. Empty state changes nothing,
// and neither does state that cannot be read.
func (t *Transport) Restore(saved []byte) error {
	if len(saved) == 0 {
		return nil
	}
	restored, err := loadMemory(saved, t.settings.mostConversations)
	if err != nil {
		return fmt.Errorf("ctxbudget: %w", err)
	}
	t.memory.Store(restored)
	return nil
}

// CloseIdleConnections is passed on to the base transport.
func (t *Transport) CloseIdleConnections() {
	(&http.Client{Transport: t.base}).CloseIdleConnections()
}

// RoundTrip may call the provider several times: for summaries, and after a refusal that fitting can
// cure. It gives the last response as it came, error or not.
func (t *Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	own := takeOwnHeaders(request.Header)
	route, ok := routeOf(request.URL)
	if !ok || request.Method != http.MethodPost || request.Body == nil || request.Header.Get("Content-Encoding") != "" {
		return t.base.RoundTrip(request)
	}
	body := bytes.NewBuffer(make([]byte, 0, min(max(request.ContentLength, 0), maxRequestBytes)+bytes.MinRead))
	_, err := body.ReadFrom(request.Body)
	request.Body.Close()
	if err != nil {
		return nil, err
	}
	provider := &httpProvider{base: t.base, request: request, original: body.Bytes(), route: route}
	d, err := readDraft(route.format, provider.original)
	if err != nil || !route.isModelCall(d) {
		return t.base.RoundTrip(provider.with(nil)) // the provider's own answer says what is wrong with it
	}
	last := t.run(provider, d, own)
	response, _ := last.value.(*http.Response)
	if response != nil && len(last.remedies) > 0 {
		var names []string
		for _, kind := range last.remedies {
			names = append(names, strings.ToLower(strings.TrimPrefix(kind.String(), "REMEDY_KIND_")))
		}
		if response.Header == nil {
			response.Header = http.Header{}
		}
		response.Header.Set(FittedHeader, strings.Join(names, ", "))
	}
	return response, last.err
}

// takeOwnHeaders gives ours by their names in lower case.
func takeOwnHeaders(header http.Header) map[string]string {
	own := map[string]string{}
	for key, values := range header {
		if name := strings.ToLower(key); strings.HasPrefix(name, "x-ctxbudget-") && len(values) > 0 {
			own[name] = strings.ToValidUTF8(values[0], "\ufffd")
			// A signature that covers the header would not hold without it.
			if !strings.Contains(header.Get("Authorization"), name) {
				delete(header, key)
			}
		}
	}
	return own
}

func (t *Transport) run(provider *httpProvider, d *draft, own map[string]string) (last reply) {
	request, route, settings := provider.request, provider.route, t.settings
	template := proto.CloneOf(settings.template)
	template.Host, template.Model = cmp.Or(template.Host, route.host), cmp.Or(template.Model, route.modelOf(d))
	for header, value := range own {
		if label, ok := strings.CutPrefix(header, strings.ToLower(LabelHeader)); ok {
			proto.Merge(template, &budgetv1.DecideRequest{Labels: map[string]string{label: value}})
		}
	}
	settings.template, provider.streamed = template, route.streamed || string(d.setting("stream")) == "true"
	abilities := &budgetv1.Abilities{
		Parallel: true, Background: settings.backgroundSummaries, Streaming: budgetv1.Streaming_STREAMING_AS_THE_AGENT,
	}
	if route.streamed {
		abilities.Streaming = budgetv1.Streaming_STREAMING_BY_URL
	}

	ofContext, _ := request.Context().Value(sessionKey{}).(string)
	history := historyOf(d, template)
	name := cmp.Or(own[strings.ToLower(SessionHeader)], ofContext)
	visit, conversation := t.memory.Load().enter(history, name, template.Host, request.URL.Host)
	defer func() { visit.leave(len(last.remedies) > 0) }()
	step := step{
		calls:   calls{conversation: conversation, client: t.client, settings: settings, inStep: true},
		request: history, provider: provider, abilities: abilities, visit: visit,
		keys:   slices.Concat(d.keys(), keysAmong(request.Header), keysAmong(request.URL.Query())),
		signed: isSigned(request), mayAskForUsage: true, isOnlyCharged: route.isOnlyCharged,
	}
	return step.run(request.Context())
}
