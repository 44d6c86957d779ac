package ctxbudget

import "slices"

// A visit is one request's stay in a conversation. Its methods for steps take nil, for a Session.
type visit struct {
	memory    *memory
	held      *held
	relatives []*conversation // of a new conversation, the nearest last
}

func (v *visit) leave(wasChanged bool) {
	v.memory.mu.Lock()
	defer v.memory.mu.Unlock()
	if v.held.waiting--; wasChanged {
		v.held.worth = changed
	}
	v.memory.measure(v.held)
}

// rejoin gives the conversation to go on with, once Fit has named the request's earlier session.
func (v *visit) rejoin(sessionID string) *conversation {
	m := v.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if earlier := m.find(func(h *held) bool { return h.waiting == 0 && h.now().SessionID == sessionID }); earlier != nil {
		m.forget(earlier)
		v.held.conversation, v.held.worth, v.relatives = earlier.conversation, max(earlier.worth, severalSteps), nil
	}
	return v.held.conversation
}

func (v *visit) nearest() *conversation {
	if v == nil || len(v.relatives) == 0 {
		return nil
	}
	return v.relatives[len(v.relatives)-1]
}

func (v *visit) hints() (views []view) {
	if v != nil {
		for _, relative := range v.relatives {
			views = append(views, relative.now().Views...)
		}
	}
	return slices.DeleteFunc(views, view.isVersion1)
}
