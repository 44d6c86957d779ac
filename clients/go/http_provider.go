package ctxbudget

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// An httpProvider sends bodies the way that the SDK's own request was to go.
type httpProvider struct {
	base     http.RoundTripper
	request  *http.Request // a copy, which the caller cannot change under a summary that runs on
	original []byte
	route    route
	streamed bool
	asked    bool
}

func (p *httpProvider) ask(_ context.Context, body []byte, watch watch) reply {
	request := p.with(body)
	if p.asked {
		// A provider answers a key that it has seen as it did the first time.
		request.Header.Del("Idempotency-Key")
	}
	if p.asked = true; watch.mayCure {
		acceptOnlyGzip(request.Header)
	}
	response, err := p.base.RoundTrip(request)
	if err != nil {
		return failedWith(err)
	}
	return watchResponse(response, p.streamed, watch)
}

func (p *httpProvider) summarise(ctx context.Context, body []byte, call *budgetv1.SummaryCall) reply {
	// A new request, as a copy would keep the channel on which an http.Client's timeout cancels it.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, p.route.summaryURL(call), bytes.NewReader(body))
	if err != nil {
		return failedWith(err)
	}
	request.Host, request.Header = p.request.Host, p.with(body).Header
	request.Header.Del("Idempotency-Key")
	if !call.Streamed && strings.Contains(request.Header.Get("Accept"), "stream") {
		request.Header.Set("Accept", "application/json")
	}
	acceptOnlyGzip(request.Header)
	response, err := p.base.RoundTrip(request)
	if err != nil {
		return failedWith(err)
	}
	return readWhole(response)
}

func (p *httpProvider) refuse(refusal *budgetv1.BudgetRefusal) reply {
	status, body := int(refusal.GetError().GetStatus()), refusal.GetError().GetBody()
	return reply{value: &http.Response{
		StatusCode: status, Status: fmt.Sprint(status, " ", http.StatusText(status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: p.request,
		Header: http.Header{"Content-Type": {"application/json"}},
		Body:   io.NopCloser(bytes.NewReader(body)), ContentLength: int64(len(body)),
	}}
}

// with gives a copy of the request with another body, or with its own if that is nil.
func (p *httpProvider) with(body []byte) *http.Request {
	request := p.request.Clone(p.request.Context())
	if body == nil {
		body = p.original
	} else {
		for _, name := range []string{"Content-Length", "Content-Md5", "Content-Digest"} {
			request.Header.Del(name)
		}
	}
	request.ContentLength, request.TransferEncoding = int64(len(body)), nil
	request.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	request.Body, _ = request.GetBody()
	return request
}

// acceptOnlyGzip keeps the provider from answering in an encoding that Go's library cannot read.
func acceptOnlyGzip(header http.Header) {
	if accepted := header.Get("Accept-Encoding"); strings.Contains(accepted, "br") || strings.Contains(accepted, "zstd") {
		header.Set("Accept-Encoding", "gzip")
	}
}
