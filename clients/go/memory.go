package ctxbudget

// Tells which conversation an HTTP request belongs to, so that agents need no ids.
//
// A request goes on with an idle conversation whose last request it extends. Any other starts
// a new one, and offers Fit the views of those that share most messages with it. That is only a hint,
// as the service opens a view only for its own history. If Fit then names one of them as the
// request's session, the request goes on with that one after all.

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"sync"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

const (
	mostRememberedBytes = 64 << 20
	mostRelatives       = 3
	// A digest is held in a conversation's list, and again in the table with a pointer.
	bytesPerMessage = 2*sha256.Size + 8
)

type memory struct {
	mostConversations int

	mu        sync.Mutex
	all       map[*held]bool
	byKey     map[digest][]*held // several, where agents begin alike
	byMessage map[digest]*held   // the latest to send it
	bytes     int
	clock     uint64
	version1  int // how many are still known only as version 1 described them
}

// held is a conversation in a memory, whose lock guards these fields.
type held struct {
	*conversation
	outline
	isNamed bool

	waiting  int // how many of its requests are waiting for an answer
	worth    worth
	lastUsed uint64
	size     int
}

// An outline is what a conversation is found by, from its last request.
type outline struct {
	// That of its name or its chain, or else the prefixes of its turns without and with the last one,
	// as some harnesses end each request with a reminder which the next drops.
	keys     []digest
	settings digest
	turns    int
	sent     []digest // its messages
	version1 bool     // its key is one of version1Prefixes
}

// worth is what would be lost by forgetting a conversation.
type worth int

const (
	oneStep worth = iota
	severalSteps
	changed
)

func newMemory(mostConversations int) *memory {
	return &memory{
		mostConversations: mostConversations,
		all:               map[*held]bool{}, byKey: map[digest][]*held{}, byMessage: map[digest]*held{},
	}
}

func keyOfName(name string) digest { return sha256.Sum256([]byte("name " + name)) }

// enter finds the conversation that the request belongs to. Call leave once it is answered.
func (m *memory) enter(request history, name, host, authority string) (*visit, *conversation) {
	now := outline{settings: request.settings, turns: request.turns()}
	for _, message := range request.messages {
		now.sent = append(now.sent, message.digest)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var h *held
	var hasTwin bool
	anyone := func(*held, int) bool { return true }
	switch follows, stored := request.follows(), request.storedConversation(); {
	case name != "":
		now.keys = []digest{keyOfName(name)}
		h = m.lookUp(now.keys, anyone)
	case follows != "":
		h = m.find(func(h *held) bool { return h.wasAnswered(follows) })
	case stored != nil:
		now.keys = []digest{sha256.Sum256(fmt.Appendf(nil, "stored %q %x", host, digests.of(stored)))}
		h = m.lookUp(now.keys, anyone)
	case request.prefixes != nil:
		now.keys = slices.Clone(request.prefixes[max(now.turns-1, min(now.turns, 1)):])
		h, hasTwin = m.extendedBy(request)
	}
	if h == nil && name == "" && m.version1 > 0 {
		h = m.lookUp(version1PrefixesOf(request.draft, authority), anyone)
	}

	v := &visit{memory: m, held: h}
	if h != nil {
		h.worth = max(h.worth, severalSteps)
	} else {
		id, naming := name, budgetv1.Naming_NAMING_UNSPECIFIED
		if name == "" {
			id, naming = rand.Text(), budgetv1.Naming_NAMING_PROPOSED
		}
		if hasTwin { // Fit would take the request for its twin's retry, and give both one session
			naming = budgetv1.Naming_NAMING_MADE_UP
		}
		v.held = &held{conversation: newConversation(newState(id), naming), isNamed: name != ""}
		v.relatives = m.relativesOf(now.sent)
	}
	v.held.waiting++
	m.index(v.held, now)
	return v, v.held.conversation
}

// extendedBy prefers a conversation that the request exactly extends, to one whose turns it adds to
// under other settings or in place of the last one. A twin sent this very request, and still waits
// for its response or has one that may be followed; so this request is no retry of that one.
func (m *memory) extendedBy(request history) (found *held, hasTwin bool) {
	found = m.lookUp(request.prefixes, func(h *held, shared int) bool {
		if h.turns != shared || h.settings != request.settings {
			return false
		}
		if shared == request.turns() && (h.waiting > 0 || h.now().isAnswered) {
			hasTwin = true
			return false
		}
		return h.waiting == 0
	})
	if found == nil {
		found = m.lookUp(request.prefixes, func(h *held, shared int) bool {
			return h.waiting == 0 && shared > 0 && h.turns < request.turns()
		})
	}
	return found, hasTwin
}

// lookUp prefers the later keys. accepts is also given the key's index.
func (m *memory) lookUp(keys []digest, accepts func(*held, int) bool) *held {
	for i, key := range slices.Backward(keys) {
		for _, h := range slices.Backward(m.byKey[key]) {
			if accepts(h, i) {
				return h
			}
		}
	}
	return nil
}

// find looks among the unnamed conversations.
func (m *memory) find(is func(*held) bool) *held {
	for h := range m.all {
		if !h.isNamed && is(h) {
			return h
		}
	}
	return nil
}

func (m *memory) relativesOf(messages []digest) (relatives []*conversation) {
	votes := map[*held]int{}
	for _, message := range messages {
		if h := m.byMessage[message]; h != nil {
			votes[h]++
		}
	}
	ranked := slices.SortedFunc(maps.Keys(votes), func(a, b *held) int {
		return cmp.Or(cmp.Compare(votes[a], votes[b]), cmp.Compare(a.lastUsed, b.lastUsed))
	})
	for _, h := range ranked[max(0, len(ranked)-mostRelatives):] {
		relatives = append(relatives, h.conversation)
	}
	return relatives
}

// index holds a conversation under its last request.
func (m *memory) index(h *held, now outline) {
	// Most steps only add messages, and those before them are in the table already.
	known := 0
	if len(now.sent) >= len(h.sent) && slices.Equal(h.sent, now.sent[:len(h.sent)]) {
		known, h.sent = len(h.sent), nil
	}
	m.forget(h)
	m.clock++
	h.outline, h.lastUsed, m.all[h] = now, m.clock, true
	for _, key := range h.keys {
		m.byKey[key] = append(m.byKey[key], h)
	}
	for _, message := range h.sent[known:] {
		m.byMessage[message] = h
	}
	if h.version1 {
		m.version1++
	}
}

func (m *memory) forget(h *held) {
	delete(m.all, h)
	for _, key := range h.keys {
		if m.byKey[key] = slices.DeleteFunc(m.byKey[key], func(other *held) bool { return other == h }); len(m.byKey[key]) == 0 {
			delete(m.byKey, key)
		}
	}
	for _, message := range h.sent {
		if m.byMessage[message] == h {
			delete(m.byMessage, message)
		}
	}
	if h.version1 {
		m.version1--
	}
	m.bytes, h.size = m.bytes-h.size, 0
}

// measure counts a conversation's bytes, and forgets others until the memory is within its bounds.
func (m *memory) measure(h *held) {
	k := h.now()
	size := bytesPerMessage * len(h.sent)
	for _, v := range k.Views {
		size += len(v.Sealed)
	}
	if k.shortcut != nil {
		size += sizeOf(k.shortcut.entries) + bytesPerMessage*len(k.shortcut.entries)
	}
	m.bytes, h.size = m.bytes+size-h.size, size
	for len(m.all) > m.mostConversations || m.bytes > mostRememberedBytes {
		least := m.leastNeeded(h)
		if least == nil {
			return
		}
		m.forget(least)
	}
}

// leastNeeded gives the longest idle of the cheapest kind that has more than its share. Without that
// share, a memory full of finished agents would let no new one reach its second step.
func (m *memory) leastNeeded(spared *held) *held {
	for _, most := range []worth{oneStep, severalSteps, changed} {
		var oldest *held
		count := 0
		for h := range m.all {
			if h != spared && h.waiting == 0 && h.worth <= most {
				if count++; oldest == nil || h.lastUsed < oldest.lastUsed {
					oldest = h
				}
			}
		}
		if count > m.mostConversations/4 || most == changed {
			return oldest
		}
	}
	return nil
}
