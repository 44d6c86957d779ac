package ctxbudget

// Some servers answer HTTP 200 and then refuse the request inside the stream. Until an event has
// content the caller loses nothing by waiting, so that opening is held, and such a refusal is cured.

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"
)

const (
	longestOpening = 1 << 18
	longestHold    = 5 * time.Second // from the first byte
)

var (
	eventFields = []string{"data:", "event:", "id:", "retry:", ":"}
	dataLine    = regexp.MustCompile(`(?m)^data:([^\r\n]*)[\r\n]`)
	emptyEvents = []any{"ping", "keepalive", "response.created", "response.queued", "response.in_progress", "message_start"}
)

// refusalInOpening gives the error that a stream begins with, or nil. The body still reads from its start.
func refusalInOpening(response *http.Response) (refusal []byte) {
	type chunk struct {
		data []byte
		err  error
	}
	body, arrived := response.Body, make(chan chunk, 1)
	restAfter := func(c chunk) io.Reader {
		if c.err != nil {
			return failingReader(c.err)
		}
		return body
	}
	var (
		opening []byte
		judged  int // how much of it is known to have no content
		rest    io.Reader
		tooLate <-chan time.Time
	)
	for rest == nil {
		go func() {
			data := make([]byte, 4096)
			n, err := body.Read(data)
			arrived <- chunk{data[:n], err}
		}()
		select {
		case <-tooLate:
			rest = lazyReader(func() (io.Reader, error) {
				c := <-arrived
				return io.MultiReader(bytes.NewReader(c.data), restAfter(c)), nil
			})
		case c := <-arrived:
			if opening = append(opening, c.data...); tooLate == nil {
				tooLate = time.After(longestHold)
			}
			var hasBegun bool
			refusal, hasBegun, judged = judge(opening, judged)
			if hasBegun || c.err != nil || len(opening) > longestOpening {
				rest = restAfter(c)
			}
		}
	}
	response.Body = readCloser{io.MultiReader(bytes.NewReader(opening), rest), body}
	return refusal
}

// judge reads an opening's whole events from start on, and gives where to go on from.
func judge(opening []byte, start int) (refusal []byte, hasBegun bool, next int) {
	text := bytes.TrimLeft(opening, " \t\r\n")
	mayBeEvents := slices.ContainsFunc(eventFields, func(field string) bool {
		return bytes.HasPrefix([]byte(field), text[:min(len(text), len(field))])
	})
	if !mayBeEvents { // in any other kind of stream, any bytes may be of use to the caller
		refusal, _ = readEvent(text)
		return refusal, true, start
	}
	next = start
	for _, at := range dataLine.FindAllSubmatchIndex(opening[start:], -1) {
		if refusal, isEmpty := readEvent(opening[start+at[2] : start+at[3]]); !isEmpty {
			return refusal, true, next
		}
		next = start + at[1]
	}
	return nil, false, next
}

func readEvent(data []byte) (refusal []byte, isEmpty bool) {
	var event struct {
		Type, Error, Usage any
		Response           struct{ Error json.RawMessage }
		Choices            []map[string]any
	}
	switch data = bytes.TrimSpace(data); {
	case json.Unmarshal(data, &event) != nil:
		return nil, len(data) == 0
	case event.Type == "error" || isFilled(event.Error):
		return data, false
	case event.Type == "response.failed":
		refusal, _ = json.Marshal(map[string]any{"error": event.Response.Error}) // it was read from JSON
		return refusal, false
	case event.Choices != nil:
		return nil, event.Usage == nil && !slices.ContainsFunc(event.Choices, hasMoreThanARole)
	}
	return nil, slices.Contains(emptyEvents, event.Type)
}

func hasMoreThanARole(choice map[string]any) bool {
	delta, _ := choice["delta"].(map[string]any)
	for key, value := range delta {
		if key != "role" && isFilled(value) {
			return true
		}
	}
	return isFilled(choice["finish_reason"])
}
