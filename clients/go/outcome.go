package ctxbudget

import (
	"encoding/json"
	"slices"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// An outcome is how a provider answered one call.
type outcome struct {
	refused bool
	status  uint32 // of a refusal; 0 if unknown
	body    []byte
}

func outcomeOfError(err error) outcome {
	failure := providerError(err)
	return outcome{refused: true, status: failure.Status, body: failure.Body}
}

func (o outcome) asError() *budgetv1.ProviderError {
	return &budgetv1.ProviderError{Status: o.status, Body: o.body}
}

func (o outcome) asResponse(format Format) *budgetv1.ProviderResponse {
	return &budgetv1.ProviderResponse{Format: format, Body: o.body}
}

func (o outcome) asReport(format Format) *budgetv1.RecordUsageRequest {
	report := &budgetv1.RecordUsageRequest{}
	if o.refused {
		report.Outcome = &budgetv1.RecordUsageRequest_ProviderError{ProviderError: o.asError()}
	} else {
		report.Outcome = &budgetv1.RecordUsageRequest_ProviderResponse{ProviderResponse: o.asResponse(format)}
	}
	return report
}

// An ending is how an answer looks. It only says which reports are worth waiting for; the service
// says what they mean.
type ending int

const (
	complete         ending = iota
	stoppedForLength        // the window may have cut it off
	unusable                // it has no text and no tool call, as when an overflow comes as an HTTP 200
)

var (
	stopFields  = []string{"finish_reason", "finishReason", "stop_reason", "stopReason", "status"}
	lengthStops = []any{"length", "max_tokens", "MAX_TOKENS", "model_context_window_exceeded", "incomplete"}
)

func (o outcome) ending() ending {
	if o.refused {
		return unusable
	}
	var response map[string]any
	if json.Unmarshal(o.body, &response) != nil {
		return complete // a captured stream, which the caller has read already
	}
	choices, _ := response["choices"].([]any)
	candidates, _ := response["candidates"].([]any)
	for _, each := range slices.Concat(choices, candidates, []any{response}) {
		fields, _ := each.(map[string]any)
		if slices.ContainsFunc(stopFields, func(key string) bool { return slices.Contains(lengthStops, fields[key]) }) {
			return stoppedForLength
		}
	}
	// At the top, "message" is an error's, and "text" an echo of the request's settings.
	delete(response, "message")
	delete(response, "text")
	if !holdsOutput(response) {
		return unusable
	}
	return complete
}

// The names on the way from a response to its text and tool calls, in all the formats.
var (
	outputContainers = []string{"choices", "candidates", "output", "message", "content", "parts"}
	outputs          = []string{
		"tool_calls", "function_call", "functionCall", "toolUse", "call_id", "input",
		"text", "refusal", "audio", "inlineData", "result",
	}
)

func holdsOutput(value any) bool {
	switch node := value.(type) {
	case string:
		return node != ""
	case []any:
		return slices.ContainsFunc(node, holdsOutput)
	case map[string]any:
		if node["type"] == "reasoning" || node["thought"] == true {
			return false
		}
		return slices.ContainsFunc(outputContainers, func(key string) bool { return holdsOutput(node[key]) }) ||
			slices.ContainsFunc(outputs, func(key string) bool { return isFilled(node[key]) })
	}
	return false
}

func isFilled(value any) bool {
	if list, ok := value.([]any); ok {
		return len(list) > 0
	}
	return value != nil && value != ""
}
