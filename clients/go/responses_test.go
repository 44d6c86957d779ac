package ctxbudget

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const (
	textChunk  = `data: {"choices":[{"delta":{"content":"é \"usage\": {"}}],"usage":null}` + "\r\n\r\n"
	usageChunk = `data: {"choices":[],"usage":{"prompt_tokens":7}}` + "\r\n\r\n"
	// Azure begins with one, and the caller gets it with or without us.
	filterChunk = `data: {"choices":[],"prompt_filter_results":[]}` + "\n\n"
	done        = "data: [DONE]"
)

// watched gives the body that the caller reads, and the reports that have been made.
func watched(body io.Reader, encoding string, hideUsage bool) (io.ReadCloser, *[]string) {
	header := http.Header{"Content-Type": {"text/event-stream"}, "Content-Encoding": {encoding}}
	response, reports := &http.Response{StatusCode: 200, Header: header, Body: io.NopCloser(body)}, &[]string{}
	ended := func(o outcome) { *reports = append(*reports, string(o.body)) }
	watchResponse(response, true, watch{ended: ended, mayCure: true, hideUsage: hideUsage})
	return response.Body, reports
}

func TestOnlyTheUsageChunkIsHiddenHoweverTheStreamIsCutOrCompressed(t *testing.T) {
	stream := filterChunk + textChunk + usageChunk + done
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	io.WriteString(writer, stream)
	writer.Close()
	for encoding, sent := range map[string]io.Reader{"": strings.NewReader(stream), "gzip": &compressed} {
		body, reports := watched(iotest.OneByteReader(sent), encoding, true)
		got, err := io.ReadAll(body)
		body.Close()
		if err != nil || string(got) != filterChunk+textChunk+done || len(*reports) != 1 || (*reports)[0] != stream {
			t.Errorf("%q: got %q and %v, and reported %q", encoding, got, err, *reports)
		}
	}
}

func TestAStreamThatBreaksOrIsLeftIsReportedOnce(t *testing.T) {
	cut := errors.New("cut")
	body, reports := watched(io.MultiReader(strings.NewReader(textChunk), iotest.ErrReader(cut)), "", true)
	if got, err := io.ReadAll(body); string(got) != textChunk || err != cut || len(*reports) != 1 {
		t.Errorf("got %q and %v, and reported %q", got, err, *reports)
	}

	for _, opening := range []string{textChunk, ""} {
		body, reports = watched(strings.NewReader(opening), "", false)
		body.Close()
		body.Close()
		if len(*reports) != 1 || (*reports)[0] != opening {
			t.Errorf("reported %q", *reports)
		}
	}
}

func TestAnOpeningWithNoContentIsHeldOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const created = `data: {"type":"response.created"}` + "\n\n"
		stream, provider := io.Pipe()
		go func() {
			io.WriteString(provider, created)
			time.Sleep(time.Minute)
			io.WriteString(provider, textChunk)
			provider.Close()
		}()
		began := time.Now()
		body, reports := watched(stream, "", false)
		first := make([]byte, len(created))
		if io.ReadFull(body, first); string(first) != created || time.Since(began) != longestHold {
			t.Errorf("got %q after %v", first, time.Since(began))
		}
		if rest, _ := io.ReadAll(body); string(rest) != textChunk || !slices.Equal(*reports, []string{created + textChunk}) {
			t.Errorf("then got %q, and reported %q", rest, *reports)
		}
	})
}

func TestALongStreamIsReportedByWholeLinesFromItsEnds(t *testing.T) {
	stream := filterChunk + strings.Repeat(textChunk, 200_000) + usageChunk
	body, reports := watched(strings.NewReader(stream), "", false)
	if n, _ := io.Copy(io.Discard, body); int(n) != len(stream) {
		t.Fatalf("the caller got %d bytes of %d", n, len(stream))
	}
	report := (*reports)[0]
	rest := strings.ReplaceAll(report, strings.TrimSpace(textChunk), "")
	if len(report) > 10<<20 || strings.Join(strings.Fields(rest), " ") != strings.Join(strings.Fields(filterChunk+usageChunk), " ") {
		t.Errorf("the report has %d bytes, and besides the text chunks %.200q", len(report), strings.Fields(rest))
	}
}

func TestARefusalBeforeAnyContentIsReadAtOnceAndStillPassedOn(t *testing.T) {
	const refusal = `{"error":{"message":"too long"}}`
	stream := ": working\n\n" + filterChunk + "event: error\ndata: " + refusal + "\n\n" + done
	response := &http.Response{StatusCode: 200, Body: io.NopCloser(iotest.OneByteReader(strings.NewReader(stream)))}
	got := watchResponse(response, true, watch{mayCure: true, ended: func(outcome) { t.Error("it was reported as a stream") }})
	if body, _ := io.ReadAll(response.Body); !got.refused() || string(got.outcome.body) != refusal || string(body) != stream {
		t.Errorf("got %+v and %q", got.outcome, body)
	}
}

func TestAWholeBodyThatBreaksFailsForTheCallerToo(t *testing.T) {
	cut := errors.New("cut")
	response := &http.Response{StatusCode: 200, Body: io.NopCloser(io.MultiReader(strings.NewReader("{"), iotest.ErrReader(cut)))}
	readWhole(response)
	if got, err := io.ReadAll(response.Body); string(got) != "{" || err != cut {
		t.Errorf("got %q and %v", got, err)
	}
}

func TestOnlyAnAnswerWithTextOrACallThatEndedByItselfIsComplete(t *testing.T) {
	for body, want := range map[string]ending{
		`{"choices":[{"finish_reason":"length","message":{"content":"a"}}]}`:   stoppedForLength,
		`{"stopReason":"max_tokens"}`:                                          stoppedForLength,
		`{"content":[{"input":{"status":"incomplete"}}],"status":{}}`:          complete,
		`{"choices":[{"message":{"content":"a"}}]}`:                            complete,
		`{"choices":[{"message":{"content":null,"tool_calls":[{"id":"a"}]}}]}`: complete,
		`{"content":[{"type":"tool_use","input":{}}]}`:                         complete,
		`{"output":[{"type":"function_call","call_id":"a"}]}`:                  complete,
		`{"output":{"message":{"content":[{"text":"a"}]}}}`:                    complete,
		`{"candidates":[{"content":{"parts":[{"functionCall":{}}]}}]}`:         complete,
		`{"choices":[{"message":{"content":"","tool_calls":[]}}]}`:             unusable,
		`{"content":[{"type":"thinking","thinking":"a"}]}`:                     unusable,
		`{"output":[],"text":{"format":{}},"error":{"message":"too long"}}`:    unusable,
		`{"code":400,"message":"too long"}`:                                    unusable,
		`{"error":{"message":"too long"}}`:                                     unusable,
	} {
		if (outcome{body: []byte(body)}).ending() != want {
			t.Errorf("%s: want %v", body, want)
		}
	}
}
