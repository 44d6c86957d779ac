// Drives the Go client from another module, as driver.py does the Python one.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"ctxbudget.invalid/ctxbudget"
	"ctxbudget.invalid/ctxbudget/budgetv1"
)

type object = map[string]any

type command struct {
	Do, ID, Format, Purpose, Body, Method string
	URL, State                            string
	Background                            bool
	Read                                  *bool
	Timeout                               float64
	MaxConversations                      int `json:"max_conversations"`
	Env, Headers                          map[string]string
	Request, Response                     any
	Edits                                 [][2]any
	Events                                []any
	Decision                              *int
	Status                                int
	Tokens                                uint32
	Options                               struct {
		Address, State, Model, Policy string
		Host                          string
		Summaries                     *bool
		Observe                       bool
		SummaryModel                  string  `json:"summary_model"`
		SummaryTimeout                float64 `json:"summary_timeout"`
		BackgroundSummaries           *bool   `json:"background_summaries"`
		ShortenUserMessages           bool    `json:"shorten_user_messages"`
		CompactAtTokens               uint32  `json:"compact_at_tokens"`
		APIKey                        string  `json:"api_key"`
		TLSCA                         string  `json:"tls_ca"`
		ClientCert                    string  `json:"client_cert"`
		ClientKey                     string  `json:"client_key"`
		Plaintext                     *bool
		Timeout                       *float64
		FailOpen                      bool   `json:"fail_open"`
		ContextWindow                 uint32 `json:"context_window"`
		MaxOutputTokens               uint32 `json:"max_output_tokens"`
		ToolReserveTokens             uint32 `json:"tool_reserve_tokens"`
		Labels                        map[string]string
	}
}

var (
	ctx       = context.Background()
	client    *ctxbudget.Client
	session   *ctxbudget.Session
	transport *ctxbudget.Transport
	held      any
	events    *[]object
	decisions []*ctxbudget.Decision
)

func main() {
	for in, out := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); in.More(); {
		var c command
		if err := in.Decode(&c); err != nil {
			panic(err)
		}
		answer, err := run(c)
		if err != nil {
			answer = object{"error": err.Error()}
			if found, ok := status.FromError(err); ok {
				answer["code"], answer["unavailable"] = found.Code(), errors.Is(err, ctxbudget.ErrUnavailable)
			}
		}
		out.Encode(answer)
	}
}

func run(c command) (object, error) {
	switch c.Do {
	case "connect":
		return nil, connect(c)
	case "open":
		return nil, open(c)
	case "send":
		return send(c)
	case "http_open":
		transport = client.Transport(nil, sessionOptions(c)...)
		return nil, transport.Restore([]byte(c.State))
	case "http":
		body, fitted, err := post(ctx, transport, c, []byte(c.Body))
		answer := answerOf(body, err)
		answer["fitted"] = fitted
		return answer, nil
	case "events":
		return object{"events": takeEvents()}, nil
	case "close":
		return nil, client.Close()
	case "recall_tool":
		return object{"tool": ctxbudget.RecallTool(formatOf(c)), "result": ctxbudget.RecallHistory("a name", "")}, nil
	case "http_save":
		return object{"state": string(transport.Save())}, nil
	case "flush":
		client.Flush(ctx) // the other clients' flush gives up in silence
		return nil, nil
	case "decide":
		return decide(c)
	case "record":
		purpose := budgetv1.Purpose(budgetv1.Purpose_value["PURPOSE_"+c.Purpose])
		options := []ctxbudget.RecordOption{ctxbudget.WithPurpose(purpose)}
		if c.Decision != nil {
			options = append(options, ctxbudget.WithDecision(decisions[*c.Decision]))
		}
		if c.Background {
			options = append(options, ctxbudget.WithBackground())
		}
		return asJSON(session.Record(ctx, c.Response, options...))
	case "record_usage":
		return asJSON(session.Record(ctx, &budgetv1.TokenUsage{UncachedInputTokens: c.Tokens}))
	case "record_error":
		return asJSON(session.RecordError(ctx, &ctxbudget.HTTPError{StatusCode: c.Status, Body: []byte(c.Body)}))
	case "record_stream":
		_, err := session.Record(ctx, c.Events)
		return object{"passed_on": len(c.Events)}, err
	case "compacted":
		session.Compacted()
		return object{"generation": session.Generation()}, nil
	case "save":
		return object{"state": string(session.Save())}, nil
	}
	return rpc(c)
}

func connect(c command) (err error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "CTXBUDGET_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range c.Env {
		os.Setenv(name, value)
	}
	if client != nil {
		go client.Close() // its service may be gone, and then its reports are waited for
	}
	o := c.Options
	options := []ctxbudget.Option{
		ctxbudget.WithAddress(o.Address), ctxbudget.WithAPIKey(o.APIKey), ctxbudget.WithTLSCA(o.TLSCA),
		ctxbudget.WithClientCertificate(o.ClientCert, o.ClientKey), ctxbudget.WithFailOpen(o.FailOpen),
	}
	if o.Plaintext != nil {
		options = append(options, ctxbudget.WithPlaintext(*o.Plaintext))
	}
	if o.Timeout != nil {
		options = append(options, ctxbudget.WithTimeout(seconds(*o.Timeout)))
	}
	events = new([]object) // so that the closing client's last ones go elsewhere
	client, err = ctxbudget.NewClient(options...)
	return err
}

func sessionOptions(c command) []ctxbudget.SessionOption {
	o := c.Options
	options := []ctxbudget.SessionOption{
		ctxbudget.WithState([]byte(o.State)), ctxbudget.WithModel(o.Model),
		ctxbudget.WithPolicy(o.Policy), ctxbudget.WithLabels(o.Labels), ctxbudget.WithHost(o.Host),
		ctxbudget.WithSummaries(o.Summaries == nil || *o.Summaries), ctxbudget.WithOnEvent(newListener()),
		ctxbudget.WithSummaryModel(o.SummaryModel), ctxbudget.WithObserve(o.Observe),
		ctxbudget.WithShortenUserMessages(o.ShortenUserMessages),
	}
	if o.BackgroundSummaries != nil {
		options = append(options, ctxbudget.WithBackgroundSummaries(*o.BackgroundSummaries))
	}
	if o.SummaryTimeout > 0 {
		options = append(options, ctxbudget.WithSummaryTimeout(seconds(o.SummaryTimeout)))
	}
	if c.MaxConversations > 0 {
		options = append(options, ctxbudget.WithMaxConversations(c.MaxConversations))
	}
	if o.CompactAtTokens > 0 {
		options = append(options, ctxbudget.WithCompactAtTokens(o.CompactAtTokens))
	}
	if o.ContextWindow > 0 {
		options = append(options, ctxbudget.WithContextWindow(o.ContextWindow))
	}
	if o.MaxOutputTokens > 0 {
		options = append(options, ctxbudget.WithMaxOutputTokens(o.MaxOutputTokens))
	}
	if o.ToolReserveTokens > 0 {
		options = append(options, ctxbudget.WithToolReserveTokens(o.ToolReserveTokens))
	}
	return options
}

func seconds(count float64) time.Duration { return time.Duration(count * float64(time.Second)) }

func formatOf(c command) ctxbudget.Format {
	return budgetv1.Format(budgetv1.Format_value["FORMAT_"+c.Format])
}

func open(c command) (err error) {
	decisions = nil
	session, err = client.Session(c.ID, formatOf(c), sessionOptions(c)...)
	return err
}

func newListener() func(ctxbudget.Event) {
	list := events
	*list = nil
	return func(event ctxbudget.Event) {
		told := object{"session_id": event.SessionID}
		switch {
		case event.Decision != nil && event.Observed:
			told["observed"] = event.Decision.Cause.String()
		case event.Decision != nil && event.Summary == nil:
			told["action"] = event.Decision.Action.String()
		case event.Observed:
			told["observed"] = event.Remedy.Kind.String()
		case event.Remedy != nil:
			told["remedy"] = event.Remedy.Kind.String()
		case event.Summary.Failure != "":
			told["summary"] = "failed"
		case event.Summary.Prepared:
			told["summary"] = "prepared"
		default:
			told["summary"] = "made"
		}
		*list = append(*list, told)
	}
}

func takeEvents() []object {
	taken := append([]object{}, *events...)
	*events = nil
	return taken
}

func send(c command) (object, error) {
	c.Headers = map[string]string{"Content-Type": "application/json"}
	return answerOf(session.Send(ctx, c.Request, func(ctx context.Context, request []byte) (any, error) {
		body, _, err := post(ctx, http.DefaultTransport, c, request)
		return body, err
	})), nil
}

func post(ctx context.Context, through http.RoundTripper, c command, body []byte) (_ string, fitted any, _ error) {
	request, err := http.NewRequestWithContext(ctx, "POST", c.URL, bytes.NewReader(body))
	if err != nil {
		return "", nil, err
	}
	for name, value := range c.Headers {
		request.Header.Set(name, value)
	}
	response, err := (&http.Client{Transport: through, Timeout: seconds(c.Timeout)}).Do(request)
	if err != nil {
		return "", nil, err
	}
	defer response.Body.Close()
	if remedies := response.Header.Get(ctxbudget.FittedHeader); remedies != "" {
		fitted = remedies
	}
	if body = nil; c.Read == nil || *c.Read {
		body, err = io.ReadAll(response.Body)
	}
	if err == nil && response.StatusCode >= 400 {
		err = &ctxbudget.HTTPError{StatusCode: response.StatusCode, Body: body}
	}
	return string(body), fitted, err
}

func answerOf(body any, err error) object {
	answer := object{"status": http.StatusOK, "body": body, "events": takeEvents()}
	var refusal *ctxbudget.HTTPError
	var overBudget *ctxbudget.OverBudgetError
	switch {
	case errors.As(err, &refusal):
		answer["status"], answer["body"] = refusal.StatusCode, string(refusal.Body)
	case errors.As(err, &overBudget):
		answer["status"], answer["body"], answer["budget"] = overBudget.StatusCode, string(overBudget.Body), overBudget.Budget
	case err != nil:
		answer["status"], answer["body"] = 0, err.Error()
	}
	return answer
}

func decide(c command) (object, error) {
	if c.Request != nil {
		held = c.Request
	}
	for _, change := range c.Edits {
		held = edit(held, change[0].([]any), change[1])
	}
	decision, err := session.Decide(ctx, held)
	if err != nil {
		return nil, err
	}
	decisions = append(decisions, decision)
	answer, err := asJSON(decision.DecideResponse, nil)
	answer["unchecked"] = decision.Unchecked
	return answer, err
}

func edit(node any, path []any, value any) any {
	if len(path) == 0 {
		return value
	}
	removing := len(path) == 1 && value == nil
	if fields, ok := node.(object); ok {
		key := path[0].(string)
		if fields[key] = edit(fields[key], path[1:], value); removing {
			delete(fields, key)
		}
		return fields
	}
	items, index := node.([]any), int(path[0].(float64))
	if removing {
		return slices.Delete(items, index, index+1)
	}
	if index == len(items) {
		return append(items, value)
	}
	items[index] = edit(items[index], path[1:], value)
	return items
}

func rpc(c command) (object, error) {
	name := ""
	for word := range strings.SplitSeq(c.Method, "_") {
		name += strings.ToUpper(word[:1]) + word[1:]
	}
	method := reflect.ValueOf(client.RPC()).MethodByName(name)
	request := reflect.New(method.Type().In(1).Elem())
	text, _ := json.Marshal(c.Request)
	if err := protojson.Unmarshal(text, request.Interface().(proto.Message)); err != nil {
		return nil, err
	}
	results := method.Call([]reflect.Value{reflect.ValueOf(ctx), request})
	err, _ := results[1].Interface().(error)
	return asJSON(results[0].Interface().(proto.Message), err)
}

func asJSON(message proto.Message, err error) (answer object, _ error) {
	if err != nil || !message.ProtoReflect().IsValid() {
		return nil, err
	}
	text, _ := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
	err = json.Unmarshal(text, &answer)
	return answer, err
}
