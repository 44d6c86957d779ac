package ctxbudget

// Reads a provider's HTTP response for the report, while the caller gets the same content.

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Usage comes at a stream's ends, and its middle could pass the service's message limit.
const (
	headBytes = 1 << 20
	tailBytes = 4 << 20
)

// watchResponse leaves a stream for the caller to read, and reads any other response at once.
func watchResponse(response *http.Response, streamed bool, watch watch) reply {
	contentType := strings.ToLower(response.Header.Get("Content-Type"))
	if response.StatusCode/100 != 2 || !(streamed || strings.Contains(contentType, "stream")) {
		return readWhole(response)
	}
	if !decompress(response) {
		return reply{value: response, outcome: &outcome{}}
	}
	// It lies under the opening, so that what was held is reported even if the caller reads nothing.
	watched := &watchedBody{body: response.Body}
	response.Body = watched
	if watch.mayCure {
		if refusal := refusalInOpening(response); refusal != nil {
			whole := readWhole(response)
			whole.outcome = &outcome{refused: true, status: uint32(response.StatusCode), body: refusal}
			return whole
		}
	}
	watched.onEnd(watch.ended)
	if watch.hideUsage && strings.Contains(contentType, "event-stream") {
		response.Body = readCloser{&usageFilter{lines: bufio.NewReader(response.Body)}, watched}
		forgetLength(response)
	}
	return reply{value: response}
}

func readWhole(response *http.Response) reply {
	readable := decompress(response)
	body, err := io.ReadAll(response.Body)
	response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	if !readable {
		body = nil
	}
	switch {
	case err != nil:
		// The caller meets the same error, in the same place.
		response.Body = io.NopCloser(io.MultiReader(response.Body, failingReader(err)))
		failure := outcomeOfError(err)
		return reply{value: response, outcome: &failure}
	case response.StatusCode/100 != 2:
		failure := outcomeOfError(&HTTPError{StatusCode: response.StatusCode, Body: body})
		return reply{value: response, outcome: &failure}
	}
	return reply{value: response, outcome: &outcome{body: body}}
}

// decompress does for a caller that set Accept-Encoding what net/http does for one that did not.
// It gives false for an encoding that it does not know.
func decompress(response *http.Response) bool {
	compressed := response.Body
	var open func() (io.Reader, error)
	switch strings.ToLower(response.Header.Get("Content-Encoding")) {
	case "", "identity":
		return true
	case "gzip":
		open = func() (io.Reader, error) { return gzip.NewReader(compressed) }
	case "deflate":
		open = func() (io.Reader, error) { return zlib.NewReader(compressed) }
	default:
		return false
	}
	response.Body = readCloser{lazyReader(open), compressed} // opening reads a header, which may be slow to come
	response.Header.Del("Content-Encoding")
	response.Uncompressed = true
	forgetLength(response)
	return true
}

func forgetLength(response *http.Response) {
	response.Header.Del("Content-Length")
	response.ContentLength = -1
}

type readCloser struct {
	io.Reader
	io.Closer
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(p []byte) (int, error) { return read(p) }

// lazyReader calls open at the first read.
func lazyReader(open func() (io.Reader, error)) io.Reader {
	open = sync.OnceValues(open)
	return readerFunc(func(p []byte) (int, error) {
		reader, err := open()
		if err != nil {
			return 0, err
		}
		return reader.Read(p)
	})
}

func failingReader(err error) io.Reader {
	return readerFunc(func([]byte) (int, error) { return 0, err })
}

// A watchedBody keeps the two ends of a stream, and reports them once it ends, breaks or is closed.
type watchedBody struct {
	body io.ReadCloser

	mu          sync.Mutex // Close may interrupt a Read
	ended       func(outcome)
	head, tail  []byte
	cut, isOver bool
}

func (w *watchedBody) Read(p []byte) (int, error) {
	n, err := w.body.Read(p)
	w.keep(p[:n])
	if err != nil {
		w.end()
	}
	return n, err
}

func (w *watchedBody) Close() error {
	w.end()
	return w.body.Close()
}

func (w *watchedBody) keep(chunk []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.head) < headBytes {
		w.head = append(w.head, chunk...)
	} else if w.tail = append(w.tail, chunk...); len(w.tail) > 2*tailBytes {
		w.tail, w.cut = slices.Delete(w.tail, 0, len(w.tail)-tailBytes), true
	}
}

// onEnd may come after the end, where the opening was the whole stream.
func (w *watchedBody) onEnd(ended func(outcome)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = ended
	w.reportIfOver()
}

func (w *watchedBody) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.isOver = true
	w.reportIfOver()
}

func (w *watchedBody) reportIfOver() {
	if !w.isOver || w.ended == nil {
		return
	}
	head, tail := w.head, w.tail
	if w.cut { // only whole lines are kept on either side of the gap
		head = head[:bytes.LastIndexByte(head, '\n')+1]
		_, tail, _ = bytes.Cut(tail, []byte("\n"))
	}
	w.ended(outcome{body: slices.Concat(head, tail)})
	w.ended, w.head, w.tail = nil, nil, nil
}

// A usageFilter takes out the usage chunk that the caller did not ask for. It holds back only an
// unfinished event.
type usageFilter struct {
	lines *bufio.Reader
	ready []byte
	err   error
}

func (f *usageFilter) Read(p []byte) (int, error) {
	for len(f.ready) == 0 {
		if f.err != nil {
			return 0, f.err
		}
		if event := f.nextEvent(); !isUsageChunk(event) {
			f.ready = event
		}
	}
	n := copy(p, f.ready)
	f.ready = f.ready[n:]
	return n, nil
}

func (f *usageFilter) nextEvent() (event []byte) {
	for {
		var line []byte
		line, f.err = f.lines.ReadBytes('\n')
		if event = append(event, line...); f.err != nil || len(bytes.TrimSpace(line)) == 0 {
			return event
		}
	}
}

// isUsageChunk knows the event that ends a Chat Completions stream when usage was asked for.
func isUsageChunk(event []byte) bool {
	_, data, _ := bytes.Cut(event, []byte("data:"))
	var chunk struct {
		Usage, Error any
		Choices      []json.RawMessage
	}
	return bytes.Contains(data, []byte(`"usage"`)) && json.Unmarshal(data, &chunk) == nil &&
		chunk.Usage != nil && len(chunk.Choices) == 0 && chunk.Error == nil
}
