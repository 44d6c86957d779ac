package ctxbudget

import (
	"maps"
	"time"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// A Format is the provider API that requests and responses belong to.
type Format = budgetv1.Format

// The formats.
const (
	OpenAIChat        = budgetv1.Format_FORMAT_OPENAI_CHAT
	OpenAIResponses   = budgetv1.Format_FORMAT_OPENAI_RESPONSES
	AnthropicMessages = budgetv1.Format_FORMAT_ANTHROPIC_MESSAGES
	Gemini            = budgetv1.Format_FORMAT_GEMINI
	BedrockConverse   = budgetv1.Format_FORMAT_BEDROCK_CONVERSE
)

type sessionSettings struct {
	saved             []byte
	template          *budgetv1.DecideRequest
	listener          *listener
	mostConversations int

	noSummaries, backgroundSummaries, shortenUserMessages bool
	summaryModel                                          string
	summaryTimeout                                        time.Duration
}

func newSessionSettings(options []SessionOption, backgroundSummaries bool) sessionSettings {
	settings := sessionSettings{
		template: &budgetv1.DecideRequest{}, mostConversations: 2000,
		backgroundSummaries: backgroundSummaries, summaryTimeout: 5 * time.Minute,
	}
	for _, option := range options {
		option(&settings)
	}
	return settings
}

// A SessionOption configures a Session or a Transport. Most set a field of budgetv1.DecideRequest.
type SessionOption func(*sessionSettings)

// WithOnEvent is told of each decision, each new remedy and each summary call, on the goroutine that
// makes the request. A summary that ends between requests is told at the next one, or by Flush or
// Close. A panic in it is logged, and breaks no request.
func WithOnEvent(callback func(Event)) SessionOption {
	return func(s *sessionSettings) {
		if s.listener = nil; callback != nil {
			s.listener = &listener{callback}
		}
	}
}

// WithSummaryModel names the model that writes summaries, on the agent's host.
func WithSummaryModel(model string) SessionOption {
	return func(s *sessionSettings) { s.summaryModel = model }
}

// WithSummaryTimeout bounds each summary call, in place of the request's deadline. The default is 5 minutes.
func WithSummaryTimeout(timeout time.Duration) SessionOption {
	return func(s *sessionSettings) { s.summaryTimeout = timeout }
}

// WithBackgroundSummaries has a summary prepared before it is needed. It is on for a Transport. For a
// Session it is off, as Send's call must then be safe for concurrent use, also after Send has returned.
func WithBackgroundSummaries(on bool) SessionOption {
	return func(s *sessionSettings) { s.backgroundSummaries = on }
}

// WithShortenUserMessages lets the latest user message be shortened, for an agent whose tool output comes so.
func WithShortenUserMessages(on bool) SessionOption {
	return func(s *sessionSettings) { s.shortenUserMessages = on }
}

// WithObserve changes no request and buys no summary, and records what would have been done.
func WithObserve(on bool) SessionOption { return func(s *sessionSettings) { s.template.Observe = on } }

// WithMaxConversations bounds how many a Transport remembers. The default is 2,000.
func WithMaxConversations(count int) SessionOption {
	return func(s *sessionSettings) { s.mostConversations = count }
}

// WithSummaries, when off, has old history blanked and dropped, and no summary call is ever made.
func WithSummaries(on bool) SessionOption { return func(s *sessionSettings) { s.noSummaries = !on } }

// WithHost names who serves the model, such as "api.groq.com". Limits are learned by host.
func WithHost(host string) SessionOption {
	return func(s *sessionSettings) { s.template.Host = host }
}

// WithCompactAtTokens compacts at this many tokens, where that is below the policy's own line.
func WithCompactAtTokens(tokens uint32) SessionOption {
	return func(s *sessionSettings) { s.template.CompactAtTokens = &tokens }
}

// WithState goes on from what Save returned. Empty state starts afresh.
func WithState(saved []byte) SessionOption { return func(s *sessionSettings) { s.saved = saved } }

// WithModel names the model, where the request does not.
func WithModel(model string) SessionOption {
	return func(s *sessionSettings) { s.template.Model = model }
}

// WithPolicy replaces the tenant's policy.
func WithPolicy(policy string) SessionOption {
	return func(s *sessionSettings) { s.template.Policy = policy }
}

// WithContextWindow wins over the server's config and catalogue.
func WithContextWindow(tokens uint32) SessionOption {
	return func(s *sessionSettings) { s.template.ContextWindow = &tokens }
}

// WithMaxOutputTokens wins over the request's own.
func WithMaxOutputTokens(tokens uint32) SessionOption {
	return func(s *sessionSettings) { s.template.MaxOutputTokens = &tokens }
}

// WithToolReserveTokens gives the largest tool result that one step may add.
func WithToolReserveTokens(tokens uint32) SessionOption {
	return func(s *sessionSettings) { s.template.ToolReserveTokens = &tokens }
}

// WithLabels lets ListSessions find the agent.
func WithLabels(labels map[string]string) SessionOption {
	return func(s *sessionSettings) { s.template.Labels = maps.Clone(labels) }
}

type reportSettings struct {
	request    *budgetv1.RecordUsageRequest
	background bool
}

// A RecordOption configures one call of Record or RecordError.
type RecordOption func(*reportSettings)

// WithDecision names the request that was answered, which calls that overlap must do.
// The default is the session's last decision.
func WithDecision(decision *Decision) RecordOption {
	return func(s *reportSettings) { s.request.Ticket, s.request.Unchecked = decision.GetTicket(), decision.call }
}

// WithPurpose marks a summary or another side call, which teaches the service nothing.
func WithPurpose(purpose budgetv1.Purpose) RecordOption {
	return func(s *reportSettings) { s.request.Purpose = purpose }
}

// WithBackground makes Record return at once. The report goes out in order, Client.Close waits for
// it, and its failure is only logged.
func WithBackground() RecordOption { return func(s *reportSettings) { s.background = true } }
