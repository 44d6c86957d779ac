package ctxbudget

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	longestHost = 256
	// A path's segment of this length may be a key, which the service must not see.
	suspectSegment = 24
)

// A route is what the URL of a model call says about it.
type route struct {
	format   Format
	host     string // who serves the model: the authority, and the path that tells deployments apart
	model    string // where the URL names it
	streamed bool   // whether the URL itself asks for a stream
	// The provider's own compaction is billed, but is meant to be given the whole history.
	isOnlyCharged bool

	address                 url.URL
	beforeModel, afterModel string // the escaped path around the model's name
}

// Only a path's end counts, since gateways and clouds put their own names in front.
var paths = []struct {
	pattern *regexp.Regexp
	format  Format
}{
	{pathEnd(`(?:/deployments/(?P<model>[^/]+))?(?P<route>/chat/completions)`), OpenAIChat},
	{pathEnd(`(?P<route>/responses)(?P<compact>/compact)?`), OpenAIResponses},
	{pathEnd(`(?P<route>/messages)`), AnthropicMessages},
	{pathEnd(`(?P<route>/(?:models|tunedModels|endpoints)/)(?P<model>.+)(?::|%3A)(?:g|streamG)enerateContent`), Gemini},
	{pathEnd(`(?P<route>/anthropic/models/)(?P<model>[^/]+)(?::|%3A)(?:r|streamR)awPredict`), AnthropicMessages},
	{pathEnd(`(?P<route>/mistralai/models/)(?P<model>[^/]+)(?::|%3A)(?:r|streamR)awPredict`), OpenAIChat},
	{pathEnd(`(?P<route>/model/)(?P<model>.+)/converse(?:-stream)?`), BedrockConverse},
	{
		pathEnd(`(?P<route>/model/)(?P<model>.*(?:anthropic|application-inference-profile).*)/invoke(?:-with-response-stream)?`),
		AnthropicMessages,
	},
}

func pathEnd(pattern string) *regexp.Regexp { return regexp.MustCompile(pattern + `/?$`) }

var (
	lastVersion = regexp.MustCompile(`/v\d+(?:(?:alpha|beta)\d*)?$`)
	unstream    = strings.NewReplacer(
		"streamGenerateContent", "generateContent", "streamRawPredict", "rawPredict",
		"/converse-stream", "/converse", "/invoke-with-response-stream", "/invoke",
	)
)

// routeOf gives false for any other URL, such as one that counts tokens.
func routeOf(address *url.URL) (route, bool) {
	path := address.EscapedPath()
	for _, known := range paths {
		at := known.pattern.FindStringSubmatchIndex(path)
		if at == nil {
			continue
		}
		prefix := path[:at[2*known.pattern.SubexpIndex("route")]]
		r := route{format: known.format, host: hostOf(address.Host, prefix), address: *address, beforeModel: path}
		if i := 2 * known.pattern.SubexpIndex("model"); i > 0 && at[i] >= 0 {
			r.model, _ = url.PathUnescape(path[at[i]:at[i+1]]) // an escaped path always can be
			r.beforeModel, r.afterModel = path[:at[i]], path[at[i+1]:]
		}
		compact := known.pattern.SubexpIndex("compact")
		r.isOnlyCharged = compact > 0 && at[2*compact] >= 0
		r.streamed = unstream.Replace(r.afterModel) != r.afterModel
		return r, r.model != "count-tokens" // Vertex counts tokens under a model of that name
	}
	return route{}, false
}

func hostOf(authority, prefix string) string {
	segments := strings.Split(lastVersion.ReplaceAllString(strings.TrimRight(prefix, "/"), ""), "/")
	for i, segment := range segments {
		if len(segment) >= suspectSegment {
			segments[i] = fmt.Sprintf("%.4x", sha256.Sum256([]byte(segment)))
		}
	}
	host := authority + strings.Join(segments, "/")
	return strings.ToValidUTF8(host[:min(len(host), longestHost)], "")
}

// summaryURL gives the agent's URL, with the call's model and without a stream that it does not want.
func (r route) summaryURL(call *budgetv1.SummaryCall) string {
	address, path := r.address, r.address.EscapedPath()
	if call.Model != "" && r.model != "" {
		path = r.beforeModel + url.PathEscape(call.Model) + r.afterModel
	}
	if r.streamed && !call.Streamed {
		path = strings.TrimSuffix(path, r.afterModel) + unstream.Replace(r.afterModel)
		asksForEvents := func(pair string) bool { return pair == "alt=sse" }
		address.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(address.RawQuery, "&"), asksForEvents), "&")
	}
	address.RawPath = path
	address.Path, _ = url.PathUnescape(path) // an escaped path always can be
	return address.String()
}

// isModelCall looks at the body, as other APIs have paths that end in /messages or /responses too.
func (r route) isModelCall(request *draft) bool {
	hasModel := r.model != "" || request.setting("model") != nil
	hasPrompt := request.messages != nil || request.setting(request.messagesKey()) != nil
	switch r.format {
	case OpenAIResponses:
		return hasModel || request.setting("prompt") != nil
	case AnthropicMessages:
		return hasModel && hasPrompt
	}
	return hasPrompt
}

// modelOf is empty where the body's own name says it all.
func (r route) modelOf(request *draft) string {
	if r.format == OpenAIChat && request.model() != "" {
		return "" // Azure's URL names only a deployment
	}
	return r.model
}

// isSigned tells whether the request has AWS's signature, which covers the body.
func isSigned(request *http.Request) bool {
	return strings.HasPrefix(request.Header.Get("Authorization"), "AWS4-") || request.URL.Query().Has("X-Amz-Signature")
}
