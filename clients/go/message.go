package ctxbudget

// A caller may change its messages in place, so every step must look at all of them. It looks with
// one pass of a fast hash, and parses only what it has not seen before.

import (
	"crypto/sha256"
	"hash/maphash"
	"sync"
)

type digest [sha256.Size]byte

// A message is one element of a request's history.
type message struct {
	raw    []byte
	digest digest // the same wherever the cache markers are; zero if raw is not JSON
	origin int    // its index in the harness's own history, or notInHistory
}

const notInHistory = -1

// digests holds those of messages and of settings.
var digests = memo[digest]{compute: cacheMarkers.digestOf}

// chain gives the digest of a sequence, from that of all but its last item.
func chain(before, last digest) digest {
	return sha256.Sum256(append(before[:], last[:]...))
}

const entriesPerTable = 50_000

var seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}

// A memo remembers what a function gave for a text, and holds only 128 bits of the text's hash.
// When the newer table is full, the older one is dropped.
type memo[T any] struct {
	compute      func([]byte) T
	mu           sync.Mutex
	newer, older map[[2]uint64]T
}

func (m *memo[T]) of(text []byte) T {
	key := [2]uint64{maphash.Bytes(seeds[0], text), maphash.Bytes(seeds[1], text)}
	m.mu.Lock()
	value, isNew := m.newer[key]
	oldValue, isOld := m.older[key]
	m.mu.Unlock()
	switch {
	case isNew:
		return value
	case isOld:
		value = oldValue
	default:
		value = m.compute(text)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.newer == nil || len(m.newer) == entriesPerTable {
		m.older, m.newer = m.newer, map[[2]uint64]T{}
	}
	m.newer[key] = value
	return value
}
