package ctxbudget

import (
	"fmt"
	"slices"
	"sync"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// An Event has either a Decision or a Remedy. Both have an Explanation for people.
type Event struct {
	SessionID string
	Decision  *Decision
	Remedy    *budgetv1.Remedy
	// Observed marks a Remedy that would have been applied, were it not for observing. With a
	// Decision, which has no numbers, it marks a refusal by the provider that was left uncured.
	Observed bool
	// Summary is what one summary call cost. It comes with the Decision that called for it.
	Summary *budgetv1.SummaryCost
}

// A listener is the callback of one Session or Transport.
type listener struct{ callback func(Event) }

const mostUntoldEvents = 1000

// untold holds the events of summaries' goroutines. A callback need not be safe for concurrent use,
// so they wait for its next request, or for Flush.
type untold struct {
	mu     sync.Mutex
	events []untoldEvent
}

type untoldEvent struct {
	Event
	to *listener
}

func (c calls) tellLater(event Event) {
	if to, u := c.settings.listener, &c.client.untold; to != nil {
		event.SessionID = c.now().SessionID
		u.mu.Lock()
		defer u.mu.Unlock()
		u.events = appendKeeping(u.events, untoldEvent{event, to}, mostUntoldEvents)
	}
}

// tell also tells what is waiting for the same callback.
func (c calls) tell(events ...Event) {
	if to := c.settings.listener; to != nil {
		c.client.tellUntold(to)
		for _, event := range events {
			event.SessionID = c.now().SessionID
			c.client.tell(to, event)
		}
	}
}

// tellUntold takes nil for all listeners.
func (c *Client) tellUntold(to *listener) {
	var due []untoldEvent
	c.untold.mu.Lock()
	c.untold.events = slices.DeleteFunc(c.untold.events, func(event untoldEvent) bool {
		if to != nil && event.to != to {
			return false
		}
		due = append(due, event)
		return true
	})
	c.untold.mu.Unlock()
	for _, event := range due {
		c.tell(event.to, event.Event)
	}
}

func (c *Client) tell(to *listener, event Event) {
	defer func() {
		if cause := recover(); cause != nil {
			c.warn("the event callback panicked", fmt.Errorf("%v", cause))
		}
	}()
	to.callback(event)
}
