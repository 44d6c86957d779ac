package ctxbudget

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	// Usage comes at a stream's ends, and its middle could pass the service's message limit.
	eventsPerEnd  = 2000
	maxErrorBytes = 1 << 20
)

// An HTTPError is a provider's refusal, for harnesses that use no SDK.
type HTTPError struct {
	StatusCode int
	Body       []byte
}

func (e *HTTPError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.StatusCode, e.Body) }

// encode gives what an SDK's value is on the provider's wire.
func encode(value any) ([]byte, error) {
	switch v := value.(type) {
	case []byte:
		return v, nil
	case json.RawMessage:
		return v, nil
	case string:
		return []byte(v), nil
	case io.Reader, *http.Response, interface{ Next() bool }:
		return nil, fmt.Errorf("cannot read a %T; pass its bytes, or a slice of its events", v)
	case interface{ RawJSON() string }:
		if raw := v.RawJSON(); raw != "" {
			return []byte(raw), nil
		}
	}
	return json.Marshal(value)
}

func responseBody(response any, eventsPerEnd int) ([]byte, error) {
	events := reflect.ValueOf(response)
	if events.Kind() != reflect.Slice || events.Type().Elem().Kind() == reflect.Uint8 {
		return encode(response)
	}
	var lines bytes.Buffer
	for i := range events.Len() {
		if i >= eventsPerEnd && i < events.Len()-eventsPerEnd {
			continue
		}
		event, err := encode(events.Index(i).Interface())
		if err == nil {
			err = json.Compact(&lines, event)
		}
		if err != nil {
			return nil, fmt.Errorf("event %d is not JSON; pass a raw stream as one []byte: %w", i, err)
		}
		lines.WriteByte('\n')
	}
	return lines.Bytes(), nil
}

func providerError(err error) *budgetv1.ProviderError {
	body := []byte(err.Error())
	var plain *HTTPError
	var sdk interface{ RawJSON() string }
	var transport *url.Error
	switch {
	case errors.As(err, &plain):
		body = plain.Body
	case errors.As(err, &sdk) && sdk.RawJSON() != "": // the text of OpenAI's error omits the body
		body = []byte(sdk.RawJSON())
	case errors.As(err, &transport): // the URL may hold the provider's key
		body = fmt.Append(nil, transport.Err)
	}
	return &budgetv1.ProviderError{Status: httpStatus(err), Body: body[:min(len(body), maxErrorBytes)]}
}

// httpStatus knows the errors of AWS's, OpenAI's, Anthropic's and Google's SDKs without importing them.
func httpStatus(err error) uint32 {
	var aws interface{ HTTPStatusCode() int }
	if errors.As(err, &aws) {
		return uint32(max(aws.HTTPStatusCode(), 0))
	}
	for ; err != nil; err = errors.Unwrap(err) {
		value := reflect.Indirect(reflect.ValueOf(err))
		if value.Kind() != reflect.Struct {
			continue
		}
		for _, name := range []string{"StatusCode", "Code"} {
			found, ok := value.Type().FieldByName(name)
			if !ok {
				continue
			}
			field, absent := value.FieldByIndexErr(found.Index)
			if absent == nil && field.CanInt() && field.Int() >= 100 && field.Int() < 600 {
				return uint32(field.Int())
			}
		}
	}
	return 0
}
