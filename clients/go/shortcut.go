package ctxbudget

// Every rule about views is the service's. The client has one shortcut: a request that exactly
// extends the last one is sent as the last body plus its new messages, and only those are priced.

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"ctxbudget.invalid/ctxbudget/budgetv1"
	"ctxbudget.invalid/ctxbudget/internal/rawjson"
)

// A history is the harness's request, with what tells whether it extends an earlier one.
type history struct {
	*draft
	settings digest // of all but the turns: every field, and the leading system messages
	// prefixes[n] is the digest of the host, the model and the first n turns, which are the messages
	// after the leading system messages. There are none unless the request holds the whole history.
	prefixes []digest
}

func historyOf(d *draft, template *budgetv1.DecideRequest) history {
	if !d.isWholeHistory() {
		return history{draft: d}
	}
	var settings []byte
	byKey := func(a, b rawjson.Member) int { return strings.Compare(a.Key, b.Key) }
	for _, field := range slices.SortedStableFunc(slices.Values(d.fields), byKey) {
		settings = fmt.Appendf(settings, "%q %x ", field.Key, digests.of(field.Value))
	}
	system, turns := d.systemAndTurns()
	for _, message := range system {
		settings = append(settings, message.digest[:]...)
	}
	prefixes := make([]digest, len(turns)+1)
	prefixes[0] = sha256.Sum256(fmt.Appendf(nil, "%d %q %q %q", d.format, template.Host, template.Model, d.model()))
	for i, turn := range turns {
		prefixes[i+1] = chain(prefixes[i], turn.digest)
	}
	return history{d, sha256.Sum256(settings), prefixes}
}

func (h history) turns() int { return len(h.prefixes) - 1 }

// A shortcut is the last request, and the body that was sent for it. It is never changed.
type shortcut struct {
	settings, prefix digest
	turns, count     int    // count is of all its messages
	ticket           []byte // of the body; empty where the service never saw all of it

	// The entries took the place of the history's first `covered` messages, and are nil where the
	// history itself was sent. One with an origin has no text: it is read from each new request, so
	// that the harness's cache markers are followed.
	entries  []message
	covered  int
	remedies []budgetv1.RemedyKind // those that changed messages
}

// newShortcut is nil for a request that cannot be extended.
func newShortcut(request history, sent outgoing) *shortcut {
	s := shortcut{}
	if sent.changesMessagesOf(request.draft) {
		s.entries, s.covered = make([]message, len(sent.messages)), len(request.messages)
		for i, message := range sent.messages {
			if s.entries[i].origin = message.origin; message.origin == notInHistory {
				s.entries[i].raw = bytes.Clone(cacheMarkers.removeFrom(message.raw))
			}
		}
		s.remedies = slices.DeleteFunc(slices.Clone(sent.remedies), func(kind budgetv1.RemedyKind) bool {
			return kind == budgetv1.RemedyKind_REMEDY_KIND_OUTPUT_LOWERED
		})
	}
	if sent.isPartlyPriced {
		return s.movedTo(request, nil)
	}
	return s.movedTo(request, sent.ticket)
}

// movedTo gives the shortcut for a request that extends this one.
func (s shortcut) movedTo(request history, ticket []byte) *shortcut {
	if request.prefixes == nil {
		return nil
	}
	s.turns, s.count, s.ticket = request.turns(), len(request.messages), ticket
	s.settings, s.prefix = request.settings, request.prefixes[s.turns]
	return &s
}

func (s *shortcut) isExtendedBy(request history) bool {
	return s != nil && s.settings == request.settings && s.turns <= request.turns() && s.prefix == request.prefixes[s.turns]
}

// bodyFor takes a request that extends the shortcut.
func (s *shortcut) bodyFor(request history) outgoing {
	if s.entries == nil {
		return outgoing{draft: request.draft}
	}
	messages := slices.Concat(s.entries, request.messages[s.covered:])
	for i, entry := range s.entries {
		if entry.origin != notInHistory {
			messages[i] = request.messages[entry.origin]
		}
	}
	return outgoing{draft: request.withMessages(messages), remedies: s.remedies}
}

// An outgoing is a request that is ready for the provider.
type outgoing struct {
	*draft                         // the very same as the harness's, unless it was changed
	remedies []budgetv1.RemedyKind // those in effect
	ticket   []byte                // empty if it goes out unchecked

	fits           bool // whether the service expects the provider to take it
	isPartlyPriced bool // the ticket is for only its first messages
	observing      bool // nothing may be changed or sent again
	streamsUsage   bool // the host's streams hold their usage unasked
}

func (o outgoing) withDecision(decision *budgetv1.DecideResponse, fits bool) outgoing {
	o.ticket, o.fits = decision.GetTicket(), fits
	o.observing, o.streamsUsage = decision.GetObserving(), decision.GetStreamsUsage()
	return o
}

func (d *draft) changesMessagesOf(earlier *draft) bool {
	return !slices.EqualFunc(d.messages, earlier.messages, func(a, b message) bool {
		return a.origin == b.origin && a.digest == b.digest
	})
}
