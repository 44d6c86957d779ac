package ctxbudget

import (
	"encoding/json"
	"slices"
	"testing"
)

var marshalled int

type countedMessage struct {
	Text   string
	Number *float64
	Raw    json.RawMessage
	Extra  map[string]any
	secret *string // reaches the JSON only through MarshalJSON
}

func (m countedMessage) MarshalJSON() ([]byte, error) {
	marshalled++
	return json.Marshal([]any{m.Text, m.Number, m.Raw, m.Extra, m.secret})
}

type plainRequest struct {
	Model    string           `json:"model"`
	Messages []countedMessage `json:"messages,omitempty"`
}

// A windowedRequest sends only its last two messages.
type windowedRequest plainRequest

func (r windowedRequest) MarshalJSON() ([]byte, error) {
	return json.Marshal(plainRequest{r.Model, r.Messages[max(0, len(r.Messages)-2):]})
}

func TestEveryChangeInPlaceIsSeenAndOnlyChangedMessagesAreMarshalled(t *testing.T) {
	shapes := map[string]func([]countedMessage) any{
		"struct":   func(m []countedMessage) any { return plainRequest{"m", m} },
		"pointer":  func(m []countedMessage) any { return &plainRequest{"m", m} },
		"map":      func(m []countedMessage) any { return map[string]any{"model": "m", "messages": m} },
		"windowed": func(m []countedMessage) any { return windowedRequest{"m", m} },
	}
	for name, shape := range shapes {
		number, secret, nested := 1.0, "a", []any{"a"}
		messages := slices.Repeat([]countedMessage{{Text: "old"}}, 50)
		messages[0] = countedMessage{Number: &number, Raw: []byte("[1]"), Extra: map[string]any{"a": nested, "b": 1}}
		messages[1].secret = &secret
		reader := reader{format: OpenAIChat}
		for step, change := range []func(){
			func() {},
			func() {},
			func() { messages = append(messages, countedMessage{Text: "new"}) },
			func() { messages[0].Text = "edited" },
			func() { number++ },
			func() { messages[0].Raw[1] = '2' },
			func() { nested[0] = "b" },
			func() { messages[0].Extra["b"] = true },
			func() { delete(messages[0].Extra, "b") },
			func() { messages[0].Extra = map[string]any{} },
			func() { messages[0].Extra = nil },
			func() { secret = "b" },
			func() { messages = messages[:2] },
			func() { messages = nil },
		} {
			change()
			want, _ := json.Marshal(shape(messages))
			marshalled = 0
			d, got, err := reader.read(shape(messages))
			if got == nil && err == nil {
				got = d.forProvider(d.withheld)
			}
			if err != nil || string(got) != string(want) {
				t.Fatalf("%s, step %d: got %s and %v, want %s", name, step, got, err, want)
			}
			// The changed one, the one with a hidden pointer, and the last.
			if step > 0 && marshalled > 3 {
				t.Errorf("%s, step %d: %d messages were marshalled", name, step, marshalled)
			}
		}
	}
}
