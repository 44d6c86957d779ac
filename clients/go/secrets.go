package ctxbudget

// Providers' keys are kept from the service. Whatever a request's settings hold under a name that
// suggests a key is taken out, and is put back in the same place in what goes to the provider.

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"ctxbudget.invalid/ctxbudget/internal/rawjson"
)

var (
	secretName = regexp.MustCompile(`(?i)secret|password|credential|authoriz|authentic|connection_?string|cookie` +
		`|(key|key_?id|token|headers|auth|auth_?config|signature)$` +
		// An address can hold a key too, and the others set up an SDK's own HTTP call.
		`|^((server_?|base_?)?url|api_?base|endpoint|extra_?query|http_?options)$`)
	// The model reads these, and in them "api_key" is just the name of some tool's parameter.
	contentNames = []string{
		"system", "instructions", "systemInstruction", "system_instruction", "documents", "variables",
		"properties", "$defs", "definitions", "examples", "input_examples", "promptVariables",
		"messages", "input", "contents", "prediction", "chat_template_kwargs",
	}
	keyInURL = regexp.MustCompile(`(?i)([?&][\w-]*(?:key|token|secret|sig|signature)=)[^&\s"'\\]+`)

	secretNames  = memo[bool]{compute: secretName.Match}
	holdsSecrets = memo[bool]{compute: func(setting []byte) bool {
		var found []secret
		withoutSecrets(setting, nil, &found)
		return len(found) > 0
	}}
)

// A shorter value is a placeholder such as "none", which would blank ordinary words.
const shortestKey = 8

// A secret is a value that the service is not sent, with its place in the request. The value is a
// copy, as a summary call may need it after the caller has reused the request's memory.
type secret struct {
	path  []string
	value []byte
}

// This one is no key, and the service must see it to leave it out of a summary call.
const noSecret = "fallback_credit_token"

func isSecret(name string) bool { return name != noSecret && secretNames.of([]byte(name)) }

// withoutSecrets gives the value at path without its secrets, and adds those to found.
func withoutSecrets(raw []byte, path []string, found *[]secret) []byte {
	if elements, ok := rawjson.Elements(raw); ok {
		for i, element := range elements {
			elements[i] = withoutSecrets(element, slices.Concat(path, []string{strconv.Itoa(i)}), found)
		}
		return rawjson.Array(elements)
	}
	fields, ok := rawjson.Members(raw)
	if !ok {
		return raw
	}
	var kept []rawjson.Member
	for _, field := range fields {
		place := slices.Concat(path, []string{field.Key})
		if isSecret(field.Key) {
			*found = append(*found, secret{place, bytes.Clone(field.Value)})
			continue
		}
		if !slices.Contains(contentNames, field.Key) {
			field.Value = withoutSecrets(field.Value, place, found)
		}
		kept = append(kept, field)
	}
	return rawjson.Object(kept)
}

// putBack sets the value at path among an object's fields, unless the place where it stood has gone.
func putBack(fields []rawjson.Member, path []string, value []byte) []rawjson.Member {
	child := rawjson.Get(fields, path[0])
	switch {
	case len(path) == 1 && child == nil:
		return rawjson.Set(fields, path[0], value)
	case len(path) > 1 && child != nil:
		return rawjson.Set(fields, path[0], putBackInside(child, path[1:], value))
	}
	return fields
}

func putBackInside(raw []byte, path []string, value []byte) []byte {
	if fields, ok := rawjson.Members(raw); ok {
		return rawjson.Object(putBack(fields, path, value))
	}
	elements, _ := rawjson.Elements(raw)
	index, err := strconv.Atoi(path[0])
	if err != nil || index < 0 || index >= len(elements) || len(path) == 1 {
		return raw
	}
	elements[index] = putBackInside(elements[index], path[1:], value)
	return rawjson.Array(elements)
}

// textsIn gives the strings in a JSON value, at any depth.
func textsIn(raw []byte) (texts []string) {
	var text string
	if json.Unmarshal(raw, &text) == nil {
		return []string{text}
	}
	children, _ := rawjson.Elements(raw)
	fields, _ := rawjson.Members(raw)
	for _, field := range fields {
		children = append(children, field.Value)
	}
	for _, child := range children {
		texts = append(texts, textsIn(child)...)
	}
	return texts
}

// keysAmong gives the keys among a request's headers or query parameters.
func keysAmong(named map[string][]string) (keys []string) {
	for name, values := range named {
		if isSecret(name) {
			keys = append(keys, values...)
		}
	}
	return keys
}

// withoutKeys gives a copy without the keys that the provider echoes. An error may quote one
// anywhere. An answer only repeats whole settings, and its text is left alone, as it may be a summary.
func (o outcome) withoutKeys(keys []string) outcome {
	o.body = bytes.Clone(o.body)
	for _, key := range keys {
		// The last word too, for the key of "Bearer KEY".
		for _, text := range []string{key, key[strings.LastIndex(key, " ")+1:]} {
			quoted, blank := []byte(strconv.Quote(text)), []byte(`"***"`)
			if o.refused {
				quoted, blank = quoted[1:len(quoted)-1], []byte("***")
			}
			if len(text) >= shortestKey && bytes.Contains(o.body, quoted) {
				o.body = bytes.ReplaceAll(o.body, quoted, blank)
			}
		}
	}
	if o.refused {
		o.body = keyInURL.ReplaceAll(o.body, []byte("${1}***"))
	}
	return o
}
