package ctxbudget

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// A request that marshals itself might treat its messages together. Those of these SDKs do not.
var plainSDKs = []string{"github.com/openai/openai-go", "github.com/anthropics/anthropic-sdk-go"}

// A reader turns a session's requests into drafts, and marshals only the messages that are new or
// have changed since the last one.
type reader struct {
	format Format
	mu     sync.Mutex
	last   []seenMessage
}

type seenMessage struct {
	snapshot snapshot // nil where none could be taken
	message  message
}

// read also gives the request's whole JSON, where it had that in hand.
func (r *reader) read(request any) (d *draft, whole []byte, err error) {
	if d = r.readChanges(request); d != nil {
		return d, nil, nil
	}
	if whole, err = encode(request); err == nil {
		d, err = readDraft(r.format, whole)
	}
	return d, whole, err
}

// readChanges gives nil for a request whose messages it cannot find, or that cannot be read.
func (r *reader) readChanges(request any) *draft {
	messages, withMessages := findMessages(request, messagesKey(r.format))
	if messages.Kind() != reflect.Slice || messages.Len() == 0 || marshalsItself(messages.Type()) {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, changed := make([]seenMessage, messages.Len()), reflect.Zero(messages.Type())
	var changedAt []int
	var now snapshot
	for i := range seen {
		now = now[:0]
		// The type counts too, as the caller may pass another one this time.
		now = append(now, snapshotValue{kind: messages.Type()})
		taken := now.add(messages.Index(i), false, 0)
		// The last message always goes along, since an empty list might be left out of the JSON.
		if taken && i < len(r.last) && i < len(seen)-1 && slices.Equal(now, r.last[i].snapshot) {
			seen[i] = r.last[i]
			continue
		}
		if taken {
			seen[i].snapshot = slices.Clone(now)
		}
		changed, changedAt = reflect.Append(changed, messages.Index(i)), append(changedAt, i)
	}

	body, err := json.Marshal(withMessages(changed))
	if err != nil {
		return nil
	}
	d, err := readDraft(r.format, body)
	if err != nil || len(d.messages) != len(changedAt) {
		return nil
	}
	for n, i := range changedAt {
		// A copy, which does not keep the rest of this body alive.
		seen[i].message = message{raw: bytes.Clone(d.messages[n].raw), digest: d.messages[n].digest, origin: i}
	}
	all := make([]message, len(seen))
	for i := range seen {
		all[i] = seen[i].message
	}
	r.last = seen
	return d.withMessages(all)
}

// findMessages gives the messages of a map or struct, and a way to copy it with other messages.
func findMessages(request any, key string) (messages reflect.Value, with func(reflect.Value) any) {
	if fields, ok := request.(map[string]any); ok {
		return reflect.ValueOf(fields[key]), func(others reflect.Value) any {
			copied := maps.Clone(fields)
			copied[key] = others.Interface()
			return copied
		}
	}
	value := reflect.Indirect(reflect.ValueOf(request))
	if value.Kind() != reflect.Struct {
		return reflect.Value{}, nil
	}
	isPlainSDK := func(path string) bool { return strings.HasPrefix(value.Type().PkgPath(), path) }
	_, hasRaw := request.(interface{ RawJSON() string })
	if hasRaw || (marshalsItself(value.Type()) && !slices.ContainsFunc(plainSDKs, isPlainSDK)) {
		return reflect.Value{}, nil
	}
	for i := range value.NumField() {
		field := value.Type().Field(i)
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key && field.IsExported() {
			return value.Field(i), func(others reflect.Value) any {
				copied := reflect.New(value.Type())
				copied.Elem().Set(value)
				copied.Elem().Field(i).Set(others)
				if value.CanAddr() { // a pointer may have more methods than its value
					return copied.Interface()
				}
				return copied.Elem().Interface()
			}
		}
	}
	return reflect.Value{}, nil
}

func marshalsItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]())
}
