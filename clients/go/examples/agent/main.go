// A tool-using agent that calls OpenAI's Chat Completions over plain HTTP. It keeps its whole history,
// which outgrows the model's window. The Transport line is all that it takes to survive that.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"ctxbudget.invalid/ctxbudget"
)

var (
	providerURL = cmp.Or(os.Getenv("PROVIDER_URL"), "http://127.0.0.1:8089")
	model       = cmp.Or(os.Getenv("PROVIDER_MODEL"), "stand-in")
	tools       = json.RawMessage(`[{"type": "function", "function": {
		"name": "read_log", "description": "Read one day of the harbour log.",
		"parameters": {"type": "object", "properties": {"day": {"type": "integer"}}, "required": ["day"]}}}]`)
)

type message struct {
	Role       string     `json:"role"`
	Content    string     `json:"content,omitempty"`
	ToolCalls  []toolCall `json:"tool_calls,omitempty"`
	ToolCallID string     `json:"tool_call_id,omitempty"`
}

type toolCall struct {
	ID       string `json:"id"`
	Type     string `json:"type"`
	Function struct {
		Name      string `json:"name"`
		Arguments string `json:"arguments"`
	} `json:"function"`
}

func main() {
	client, err := ctxbudget.NewClient()
	if err != nil {
		log.Fatal(err)
	}
	provider := &http.Client{Transport: client.Transport(nil, ctxbudget.WithOnEvent(show))}
	answer, err := run(provider)
	client.Close() // it waits for the last report, and for a summary that is being prepared
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(answer)
}

func show(event ctxbudget.Event) {
	switch decision := event.Decision; {
	case event.Summary != nil:
		fmt.Printf("SUMMARY: %s\n", event.Summary.Explanation)
	case decision != nil:
		fmt.Printf("%s: %s\n", strings.TrimPrefix(decision.Action.String(), "ACTION_"), decision.Explanation)
	default:
		fmt.Printf("%s: %s\n", strings.TrimPrefix(event.Remedy.Kind.String(), "REMEDY_KIND_"), event.Remedy.Explanation)
	}
}

func run(provider *http.Client) (string, error) {
	messages := []message{
		{Role: "user", Content: "Read days 1 to 20 of the log, one at a time, then sum them up."},
	}
	for range 100 {
		answer, err := complete(provider, messages)
		if err != nil {
			return "", err
		}
		if len(answer.ToolCalls) == 0 {
			return answer.Content, nil
		}
		messages = append(messages, answer)
		for _, call := range answer.ToolCalls {
			result := readLog(call.Function.Arguments)
			messages = append(messages, message{Role: "tool", ToolCallID: call.ID, Content: result})
		}
	}
	return "", errors.New("the agent did not finish")
}

func readLog(arguments string) string {
	var parsed struct{ Day int }
	if err := json.Unmarshal([]byte(arguments), &parsed); err != nil {
		return err.Error()
	}
	line := fmt.Sprintf("Day %d: a ship came in, unloaded its grain and left with the tide.\n", parsed.Day)
	return strings.Repeat(line, 100)
}

func complete(provider *http.Client, messages []message) (message, error) {
	body, err := json.Marshal(map[string]any{
		"model": model, "max_completion_tokens": 1000, "tools": tools, "messages": messages,
	})
	if err != nil {
		return message{}, err
	}
	post, err := http.NewRequest("POST", providerURL+"/v1/chat/completions", bytes.NewReader(body))
	if err != nil {
		return message{}, err
	}
	post.Header.Set("Content-Type", "application/json")
	post.Header.Set("Authorization", "Bearer "+os.Getenv("PROVIDER_API_KEY"))
	response, err := provider.Do(post)
	if err != nil {
		return message{}, err
	}
	defer response.Body.Close()
	if body, err = io.ReadAll(response.Body); err != nil {
		return message{}, err
	}
	var parsed struct{ Choices []struct{ Message message } }
	if json.Unmarshal(body, &parsed) != nil || len(parsed.Choices) == 0 {
		return message{}, fmt.Errorf("HTTP %d: %s", response.StatusCode, body)
	}
	return parsed.Choices[0].Message, nil
}
