package ctxbudget

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"maps"
	"slices"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const digestsSaved = 8

type savedMemory struct {
	Version       int                 `json:"version"`
	Conversations []savedConversation `json:"conversations"` // most recently used first
}

type savedConversation struct {
	Session  json.RawMessage `json:"session"`
	Named    bool            `json:"named"`
	Keys     []digest        `json:"keys"`
	Settings digest          `json:"settings"`
	Turns    int             `json:"turns"`
	Version1 bool            `json:"version1,omitempty"`
	Digests  []digest        `json:"digests"` // of its last messages; in version 1, of all

	// Only version 1 has these. The scope is empty for a named conversation.
	Scope  string `json:"scope,omitempty"`
	System []byte `json:"system,omitempty"`
}

func (m *memory) save() []byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	saved := savedMemory{Version: stateVersion, Conversations: []savedConversation{}}
	newestFirst := func(a, b *held) int { return cmp.Compare(b.lastUsed, a.lastUsed) }
	for _, h := range slices.SortedFunc(maps.Keys(m.all), newestFirst) {
		saved.Conversations = append(saved.Conversations, savedConversation{
			Session: h.save(), Named: h.isNamed, Keys: h.keys, Settings: h.settings, Turns: h.turns,
			Version1: h.version1, Digests: h.sent[max(0, len(h.sent)-digestsSaved):],
		})
	}
	text, _ := json.Marshal(saved) // it holds nothing that can fail
	return text
}

func (c *conversation) save() []byte {
	saved, _ := json.Marshal(c.now().state) // it holds nothing that can fail
	return saved
}

func loadMemory(text []byte, mostConversations int) (*memory, error) {
	var saved savedMemory
	if err := readSaved(text, &saved, &saved.Version); err != nil {
		return nil, err
	}
	if saved.Conversations == nil {
		return nil, errDamagedState
	}
	m := newMemory(mostConversations)
	for _, entry := range slices.Backward(saved.Conversations) {
		if err := m.load(entry, saved.Version); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (m *memory) load(entry savedConversation, version int) error {
	s, err := loadState(entry.Session)
	if err != nil {
		return err
	}
	last := outline{keys: entry.Keys, settings: entry.Settings, turns: entry.Turns, sent: entry.Digests, version1: entry.Version1}
	if version == 1 {
		entry.Named = entry.Scope == ""
		key := version1Prefixes(entry.Scope, entry.System, entry.Digests)[len(entry.Digests)]
		last = outline{keys: []digest{key}, version1: !entry.Named}
	}
	naming := budgetv1.Naming_NAMING_MADE_UP
	if entry.Named {
		last.keys, naming = []digest{keyOfName(s.SessionID)}, budgetv1.Naming_NAMING_UNSPECIFIED
	}
	h := &held{conversation: newConversation(s, naming), isNamed: entry.Named, worth: severalSteps}
	if len(s.Views) > 0 {
		h.worth = changed
	}
	m.index(h, last)
	m.measure(h)
	return nil
}

func (d digest) MarshalText() ([]byte, error) { return base64.StdEncoding.AppendEncode(nil, d[:]), nil }

func (d *digest) UnmarshalText(text []byte) error {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil || len(decoded) != len(d) {
		return errDamagedState
	}
	*d = digest(decoded)
	return nil
}
