package ctxbudget

import (
	"bytes"
	"encoding/json"
	"errors"
	"regexp"
	"slices"

	"ctxbudget.invalid/ctxbudget/internal/rawjson"
)

// The large fields that a ticket remembers.
var remembered = []string{"system", "instructions", "systemInstruction", "tools", "toolConfig"}

// A long string with no space in it: a file in base64, which costs far less than its size.
var encoded = regexp.MustCompile(`"[\w+/=:;,.\\-]{500,}"`)

var errNotARequest = errors.New("the request must be the SDK call's parameters, or a JSON object")

// A draft is a request as the service sees it. It is never changed, and it points into the bytes
// that it was read from.
type draft struct {
	format   Format
	fields   []rawjson.Member // in the caller's order; where there are messages, theirs has no value
	messages []message        // nil where they are not an array
	withheld []secret         // secrets, and settings that are null
}

func readDraft(format Format, body []byte) (*draft, error) {
	d := &draft{format: format}
	fields, messages, ok := rawjson.MembersWithList(bytes.TrimPrefix(body, []byte("\ufeff")), d.messagesKey())
	if !ok {
		return nil, errNotARequest
	}
	if messages != nil {
		d.messages = make([]message, len(messages))
	}
	for i, raw := range messages {
		if d.messages[i] = (message{raw, digests.of(raw), i}); d.messages[i].digest == (digest{}) {
			return nil, errNotARequest
		}
	}
	for _, field := range fields {
		switch {
		case field.Key == d.messagesKey() && messages != nil:
			field.Value = nil
		case digests.of(field.Value) == digest{}:
			return nil, errNotARequest
		case string(field.Value) == "null" || isSecret(field.Key):
			d.withheld = append(d.withheld, secret{[]string{field.Key}, bytes.Clone(field.Value)})
			continue
		case !slices.Contains(contentNames, field.Key) && holdsSecrets.of(field.Value):
			field.Value = withoutSecrets(field.Value, []string{field.Key}, &d.withheld)
		}
		d.fields = append(d.fields, field)
	}
	return d, nil
}

func (d *draft) messagesKey() string { return messagesKey(d.format) }

func messagesKey(format Format) string {
	switch format {
	case Gemini:
		return "contents"
	case OpenAIResponses:
		return "input"
	}
	return "messages"
}

// setting gives a field's JSON, or nil.
func (d *draft) setting(key string) []byte { return rawjson.Get(d.fields, key) }

// follows gives the id of the response before this request, where the provider keeps the history.
func (d *draft) follows() (id string) {
	switch d.format {
	case OpenAIResponses:
		_ = json.Unmarshal(d.setting("previous_response_id"), &id) // absent is fine
	case AnthropicMessages:
		thread, _ := rawjson.Members(d.setting("thread"))
		_ = json.Unmarshal(rawjson.Get(thread, "previous_message_id"), &id)
	}
	return id
}

// canBeFollowed tells whether the provider may keep the response for a later request to go on from.
func (d *draft) canBeFollowed() bool {
	return d.format == OpenAIResponses || d.setting("thread") != nil
}

// model gives the name in the body, if any.
func (d *draft) model() (name string) {
	_ = json.Unmarshal(d.setting("model"), &name) // absent is fine
	return name
}

// storedConversation gives the JSON that names a conversation which the provider keeps, or nil.
func (d *draft) storedConversation() []byte {
	if name := d.setting("conversation"); d.format == OpenAIResponses && string(name) != `""` {
		return name
	}
	return nil
}

// chained tells whether part of the history is at the provider, and not in this request.
func (d *draft) chained() bool { return d.follows() != "" || d.storedConversation() != nil }

func (d *draft) isWholeHistory() bool { return d.messages != nil && !d.chained() }

// systemAndTurns parts the system and developer messages that a history opens with from the others.
func (d *draft) systemAndTurns() (system, turns []message) {
	for i, message := range d.messages {
		fields, _ := rawjson.Members(message.raw)
		if role := string(rawjson.Get(fields, "role")); role != `"system"` && role != `"developer"` {
			return d.messages[:i], d.messages[i:]
		}
	}
	return d.messages, nil
}

// keys gives the providers' keys among its settings.
func (d *draft) keys() (keys []string) {
	for _, secret := range d.withheld {
		keys = append(keys, textsIn(secret.value)...)
	}
	return keys
}

func (d draft) withMessages(messages []message) *draft {
	d.messages = messages
	return &d
}

// askingForUsage is nil unless this is a streamed Chat Completions request that would get no usage.
func (d draft) askingForUsage() *draft {
	if d.format != OpenAIChat || string(d.setting("stream")) != "true" {
		return nil
	}
	options, _ := rawjson.Members(d.setting("stream_options"))
	if string(rawjson.Get(options, "include_usage")) == "true" {
		return nil
	}
	options = rawjson.Set(options, "include_usage", []byte("true"))
	d.fields = rawjson.Set(d.fields, "stream_options", rawjson.Object(options))
	return &d
}

// whole gives the body for the service.
func (d *draft) whole() []byte { return rawjson.Object(d.fieldsFrom(0)) }

// textBytes gives the size of the body without its encoded files.
func (d *draft) textBytes() uint64 { return uint64(len(encoded.ReplaceAll(d.whole(), nil))) }

// forProvider gives the body with all that was withheld from the caller's original request.
func (d *draft) forProvider(withheld []secret) []byte {
	fields := d.fieldsFrom(0)
	for _, secret := range withheld {
		fields = putBack(fields, secret.path, secret.value)
	}
	return rawjson.Object(fields)
}

// appended gives the body for the service, where a ticket stands for the messages before start.
func (d *draft) appended(start int) []byte {
	isRemembered := func(field rawjson.Member) bool { return slices.Contains(remembered, field.Key) }
	return rawjson.Object(slices.DeleteFunc(d.fieldsFrom(start), isRemembered))
}

// fieldsFrom gives a copy of the fields, with the messages from that index on.
func (d *draft) fieldsFrom(start int) []rawjson.Member {
	if d.messages == nil {
		return slices.Clone(d.fields)
	}
	var messages [][]byte
	for _, message := range d.messages[start:] {
		messages = append(messages, message.raw)
	}
	return rawjson.Set(d.fields, d.messagesKey(), rawjson.Array(messages))
}
