package ctxbudget

// Reads what the first release saved.

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strings"
)

const version1Prefix = "v1-"

var version1Digests = memo[digest]{
	compute: markers{keys: []string{"cache_control"}, containers: []string{"content", "tools"}, textTypes: []any{"text"}}.digestOf,
}

// viewOfVersion1 is empty for what is no view. The service reads the object as it was saved.
func viewOfVersion1(index int, raw []byte) view {
	var saved struct{ Digest, Messages any }
	if json.Unmarshal(raw, &saved) != nil || saved.Digest == nil || saved.Messages == nil {
		return view{}
	}
	return view{Name: fmt.Sprint(version1Prefix, index), Sealed: raw}
}

// isVersion1 tells a view that does not say under which system prompt it was made. It may therefore
// serve only the conversation that saved it.
func (v view) isVersion1() bool { return strings.HasPrefix(v.Name, version1Prefix) }

// version1Prefixes is history.prefixes for a last request as version 1 of a memory describes it.
func version1Prefixes(scope string, system []byte, messages []digest) []digest {
	prefixes := []digest{sha256.Sum256(fmt.Appendf(nil, "%q %x", scope, system))}
	for i, message := range messages {
		prefixes = append(prefixes, chain(prefixes[i], message))
	}
	return prefixes
}

// version1PrefixesOf describes a new request in the same way.
func version1PrefixesOf(request *draft, authority string) []digest {
	scope := request.format.String() + " " + authority
	if stored := request.storedConversation(); stored != nil {
		return version1Prefixes(scope, nil, []digest{version1Digests.of(stored)})
	}
	leading, system := sha256.New(), sha256.New()
	opening, turns := request.systemAndTurns()
	for _, message := range opening {
		sum := version1Digests.of(message.raw)
		leading.Write(sum[:])
	}
	var messages []digest
	for _, turn := range turns {
		messages = append(messages, version1Digests.of(turn.raw))
	}
	system.Write(leading.Sum(nil))
	for _, key := range []string{"system", "instructions", "systemInstruction"} {
		sum := version1Digests.of(request.setting(key))
		system.Write(sum[:])
	}
	return version1Prefixes(scope, system.Sum(nil), messages)
}
