// Agents on the providers' own SDKs, all on one client. test_sdk_agents.py explains the options.
package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/anthropics/anthropic-sdk-go"
	claudeoption "github.com/anthropics/anthropic-sdk-go/option"
	claudeparam "github.com/anthropics/anthropic-sdk-go/packages/param"
	"github.com/openai/openai-go/v3"
	gptoption "github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/packages/param"

	"ctxbudget.invalid/ctxbudget"
)

const (
	inHeader   = "provider-secret-in-a-header"
	inQuery    = "provider-secret-in-the-query"
	inArgument = "provider-secret-in-an-argument"
	task       = "Read days 1 to 20 of the log, one at a time."
)

var (
	options struct {
		URL, Model, API, Via string
		Stream               bool
		Agents               int
	}
	ctx        = context.Background()
	client     = must(ctxbudget.NewClient(ctxbudget.WithTimeout(30 * time.Second)))
	httpClient = &http.Client{}
	properties = map[string]any{"day": map[string]any{"type": "integer"}}
)

func main() {
	must(0, json.Unmarshal([]byte(os.Args[1]), &options))
	defer client.Close()
	if options.Via == "http" {
		httpClient.Transport = client.Transport(nil)
	}
	work := map[string]func(string) string{"chat": workOnChat, "anthropic": workOnAnthropic}[options.API]
	var agents sync.WaitGroup
	for number := range options.Agents {
		name := fmt.Sprint("agent-", number)
		agents.Go(func() { fmt.Printf("%s: %s\n", name, work(name)) })
	}
	agents.Wait()
}

func workOnChat(name string) string {
	gpt := openai.NewClient(
		gptoption.WithBaseURL(options.URL+"/v1"), gptoption.WithHTTPClient(httpClient), gptoption.WithMaxRetries(0),
		gptoption.WithAPIKey(inHeader), gptoption.WithQuery("key", inQuery))
	session := must(client.Session(rand.Text(), ctxbudget.OpenAIChat))
	tool := openai.FunctionDefinitionParam{Name: "read_log", Parameters: map[string]any{"type": "object", "properties": properties}}
	params := openai.ChatCompletionNewParams{
		Model: options.Model, MaxTokens: openai.Int(1000),
		Tools:    []openai.ChatCompletionToolUnionParam{openai.ChatCompletionFunctionTool(tool)},
		Messages: []openai.ChatCompletionMessageParamUnion{openai.UserMessage(task)},
	}
	params.Tools = append(params.Tools,
		param.Override[openai.ChatCompletionToolUnionParam](ctxbudget.RecallTool(ctxbudget.OpenAIChat)))
	params.SetExtraFields(map[string]any{"api_key": inArgument})
	for range 50 {
		var answer *openai.ChatCompletion
		switch {
		case options.Via == "send":
			answer = must(session.Send(ctx, params, func(ctx context.Context, body []byte) (any, error) {
				return gpt.Chat.Completions.New(ctx, params, gptoption.WithRequestBody("application/json", body))
			})).(*openai.ChatCompletion)
		case options.Stream:
			var whole openai.ChatCompletionAccumulator
			stream := gpt.Chat.Completions.NewStreaming(ctx, params)
			for first := true; stream.Next(); first = false {
				tellIf(first)
				_ = stream.Current().Choices[0] // this fails on a chunk without choices, as many a harness does
				whole.AddChunk(stream.Current())
			}
			answer = must(&whole.ChatCompletion, stream.Err())
			stream.Close()
		default:
			answer = must(gpt.Chat.Completions.New(ctx, params))
		}
		message := answer.Choices[0].Message
		if len(message.ToolCalls) == 0 {
			return message.Content
		}
		call := message.ToolCalls[0]
		result := openai.ToolMessage(readLog(name, []byte(call.Function.Arguments)), call.ID)
		params.Messages = append(params.Messages, message.ToParam(), result)
	}
	return "unfinished"
}

func workOnAnthropic(name string) string {
	claude := anthropic.NewClient(
		claudeoption.WithBaseURL(options.URL), claudeoption.WithHTTPClient(httpClient), claudeoption.WithMaxRetries(0),
		claudeoption.WithAPIKey(inHeader), claudeoption.WithQuery("key", inQuery))
	session := must(client.Session(rand.Text(), ctxbudget.AnthropicMessages))
	tool := anthropic.ToolUnionParamOfTool(anthropic.ToolInputSchemaParam{Properties: properties}, "read_log")
	params := anthropic.MessageNewParams{
		Model: anthropic.Model(options.Model), MaxTokens: 1000, Tools: []anthropic.ToolUnionParam{tool},
		Messages: []anthropic.MessageParam{anthropic.NewUserMessage(anthropic.NewTextBlock(task))},
	}
	params.Tools = append(params.Tools,
		claudeparam.Override[anthropic.ToolUnionParam](ctxbudget.RecallTool(ctxbudget.AnthropicMessages)))
	server := map[string]any{"type": "url", "name": "tides", "url": options.URL, "authorization_token": inArgument}
	params.SetExtraFields(map[string]any{"mcp_servers": []any{server}})
	for range 50 {
		answer := &anthropic.Message{}
		switch {
		case options.Via == "send":
			answer = must(session.Send(ctx, params, func(ctx context.Context, body []byte) (any, error) {
				return claude.Messages.New(ctx, params, claudeoption.WithRequestBody("application/json", body))
			})).(*anthropic.Message)
		case options.Stream:
			stream := claude.Messages.NewStreaming(ctx, params)
			for first := true; stream.Next(); first = false {
				tellIf(first)
				must(0, answer.Accumulate(stream.Current()))
			}
			must(0, stream.Err())
			stream.Close()
		default:
			answer = must(claude.Messages.New(ctx, params))
		}
		block := answer.Content[0]
		if block.Type == "text" {
			return block.Text
		}
		result := anthropic.NewToolResultBlock(block.ID, readLog(name, block.Input), false)
		params.Messages = append(params.Messages, answer.ToParam(), anthropic.NewUserMessage(result))
	}
	return "unfinished"
}

func readLog(name string, arguments []byte) string {
	var parsed struct{ Day int }
	must(0, json.Unmarshal(arguments, &parsed))
	return strings.Repeat(fmt.Sprintf("Day %d: %s saw a ship come in and unload its grain.\n", parsed.Day, name), 100)
}

func tellIf(isFirstEvent bool) {
	if isFirstEvent {
		fmt.Println("first event")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
