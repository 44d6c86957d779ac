package ctxbudget

import (
	"cmp"
	"slices"
	"sync"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// More than one of each, as a harness may go back a step and branch from there.
const (
	responsesKept = 4
	viewsKept     = 8
)

// A conversation is what lasts between the steps of one line of history.
type conversation struct {
	mu    sync.Mutex
	known known
}

// What is known is replaced and never changed in place, so a copy may be read without a lock.
type known struct {
	state
	naming   budgetv1.Naming
	shortcut *shortcut
	lesson   []byte // the refusals that the service could not store, for its other replicas

	summary         chan struct{} // nil unless one is under way; closed when it ends
	hasUnseenResult bool          // a summary has ended since the last Fit

	unchecked  *budgetv1.UncheckedCall // set if the last decision by hand was let pass without the service
	followable bool                    // whether any request so far could be followed
	isAnswered bool                    // the last request got a response that a later one may follow
	unreported []string                // ids of responses whose reports are still in line
}

func newConversation(s state, naming budgetv1.Naming) *conversation {
	return &conversation{known: known{state: s, naming: naming}}
}

func (c *conversation) now() known {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.known
}

func (c *conversation) update(change func(*known)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.known)
}

// begin keeps the next response from being held against an older request. d is nil for a request
// that could not be read.
func (c *conversation) begin(d *draft) {
	c.update(func(k *known) {
		k.Ticket, k.unchecked, k.isAnswered = []byte{}, nil, false
		k.followable = k.followable || (d != nil && d.canBeFollowed())
	})
}

func (c *conversation) priced(ticket []byte, next *shortcut) {
	c.update(func(k *known) { k.Ticket, k.shortcut = append([]byte{}, ticket...), next })
}

// take keeps what any answer of Fit has for the conversation.
func (c *conversation) take(fitted *budgetv1.FitResponse) {
	c.update(func(k *known) {
		for _, given := range fitted.Views {
			others := slices.DeleteFunc(slices.Clone(k.Views), func(held view) bool { return held.Name == given.Name })
			k.Views = appendKeeping(others, view{given.Name, given.Sealed}, viewsKept)
		}
		// A caller that waits for its twin's summary may yet be given that twin's session.
		id := cmp.Or(fitted.SessionId, k.SessionID)
		if k.naming == budgetv1.Naming_NAMING_PROPOSED && (fitted.Status != mustWait || id != k.SessionID) {
			k.SessionID, k.naming = id, budgetv1.Naming_NAMING_MADE_UP
		}
	})
}

// wasAnswered tells whether the conversation was given the response of that id lately.
func (c *conversation) wasAnswered(id string) bool {
	k := c.now()
	return slices.Contains(k.unreported, id) || k.ticketAfter(id) != nil
}

// appendKeeping gives a new slice, with at most that many of the newest items.
func appendKeeping[T any](items []T, item T, most int) []T {
	return slices.Concat(items[max(0, len(items)+1-most):], []T{item})
}
