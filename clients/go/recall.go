package ctxbudget

import "encoding/json"

// RecallName is the name of the tool that RecallTool defines.
const RecallName = "recall_history"

// RecallHistory is the tool's function. Its result is only a placeholder: in the next request, the
// service puts the passages that it finds in its place.
func RecallHistory(query, ref string) string {
	return "Nothing has been removed from this conversation, so there is nothing to recall."
}

// RecallTool gives the entry for a request's list of tools with which the model can search the
// history that was cut. It is nil for an unknown format.
func RecallTool(format Format) json.RawMessage {
	const head = `"name":"` + RecallName + `","description":"Search the earlier part of this conversation that was ` +
		`removed to fit the context window, and read the passages found. Give a query of a few distinctive words, ` +
		`or a ref from a note to read on from there."`
	const schema = `{"type":"object","properties":{` +
		`"query":{"type":"string","description":"Words, names or paths to look for."},` +
		`"ref":{"type":"string","description":"A ref from a note or from an earlier recall."}}}`
	return map[Format]json.RawMessage{
		OpenAIChat:        []byte(`{"type":"function","function":{` + head + `,"parameters":` + schema + `}}`),
		OpenAIResponses:   []byte(`{"type":"function",` + head + `,"parameters":` + schema + `,"strict":false}`),
		AnthropicMessages: []byte(`{` + head + `,"input_schema":` + schema + `}`),
		Gemini:            []byte(`{"functionDeclarations":[{` + head + `,"parameters":` + schema + `}]}`),
		BedrockConverse:   []byte(`{"toolSpec":{` + head + `,"inputSchema":{"json":` + schema + `}}}`),
	}[format]
}
