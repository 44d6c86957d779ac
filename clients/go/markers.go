package ctxbudget

// Harnesses move their prompt cache markers at each step, which does not make a message another one.
// Markers are sought only where they go: the same key inside a tool's arguments is content.

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"slices"

	"ctxbudget.invalid/ctxbudget/internal/rawjson"
)

// markers says how cache markers are written, apart from Bedrock's, which is a block of its own.
type markers struct {
	keys       []string
	containers []string // the fields whose blocks may have one
	textTypes  []any    // the blocks in which a harness wraps a string, as only a block can have one
}

var cacheMarkers = markers{
	keys:       []string{"cache_control", "prompt_cache_breakpoint"},
	containers: []string{"content", "tools", "output"},
	textTypes:  []any{"text", "input_text"},
}

// removeFrom gives a message without its markers. All else in it keeps its bytes.
func (m markers) removeFrom(raw []byte) []byte {
	isNamed := func(key string) bool { return bytes.Contains(raw, []byte(key)) }
	if !isNamed("cachePoint") && !slices.ContainsFunc(m.keys, isNamed) {
		return raw
	}
	if blocks, ok := rawjson.Elements(raw); ok {
		blocks = slices.DeleteFunc(blocks, isCachePoint)
		for i, block := range blocks {
			blocks[i] = m.removeFrom(block)
		}
		return rawjson.Array(blocks)
	}
	fields, ok := rawjson.Members(raw)
	if !ok {
		return raw
	}
	fields = slices.DeleteFunc(fields, func(field rawjson.Member) bool { return slices.Contains(m.keys, field.Key) })
	for i, field := range fields {
		if slices.Contains(m.containers, field.Key) {
			fields[i].Value = m.removeFrom(field.Value)
		}
	}
	return rawjson.Object(fields)
}

func isCachePoint(block []byte) bool {
	fields, _ := rawjson.Members(block)
	return len(fields) == 1 && fields[0].Key == "cachePoint"
}

// digestOf is equal for two values that differ only in markers, spacing or the order of keys. It is
// zero for text that is not JSON.
func (m markers) digestOf(raw []byte) digest {
	if !json.Valid(raw) {
		return digest{}
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(m.removeFrom(raw)))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid
	m.unwrapLoneTexts(value)
	var form bytes.Buffer
	encoder := json.NewEncoder(&form)
	encoder.SetEscapeHTML(false) // saved digests were made so
	_ = encoder.Encode(value)    // it was read from JSON
	return sha256.Sum256(bytes.TrimSuffix(form.Bytes(), []byte("\n")))
}

func (m markers) unwrapLoneTexts(value any) {
	switch node := value.(type) {
	case []any:
		for _, child := range node {
			m.unwrapLoneTexts(child)
		}
	case map[string]any:
		for _, key := range m.containers {
			if blocks, _ := node[key].([]any); len(blocks) == 1 {
				block, _ := blocks[0].(map[string]any)
				if len(block) == 2 && slices.Contains(m.textTypes, block["type"]) && block["text"] != nil {
					node[key] = block["text"]
				}
			}
			m.unwrapLoneTexts(node[key])
		}
	}
}
