package ctxbudget

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
)

const stateVersion = 2

var errDamagedState = errors.New("the state is damaged; pass what Save returned, or none")

// state is what a conversation keeps across a restart. Every client reads and writes the same JSON.
type state struct {
	Version    int            `json:"version"`
	SessionID  string         `json:"session_id"`
	Generation uint64         `json:"generation"`
	Ticket     []byte         `json:"ticket"`          // of the last decision; never nil
	Responses  []keptResponse `json:"responses"`       // oldest first; never nil
	Views      []view         `json:"views,omitempty"` // oldest first
}

// A keptResponse is one that the provider keeps, with its next_ticket.
type keptResponse struct {
	ID     string `json:"id"`
	Ticket []byte `json:"ticket"`
}

// A view is what the service remembers of a fitting. Only the service can open it.
type view struct {
	Name   string `json:"name"`
	Sealed []byte `json:"sealed"`
}

func newState(sessionID string) state {
	return state{Version: stateVersion, SessionID: sessionID, Ticket: []byte{}, Responses: []keptResponse{}}
}

// ticketAfter gives the ticket for a request that follows the response of that id, or nil.
func (s state) ticketAfter(responseID string) (ticket []byte) {
	for _, response := range s.Responses {
		if response.ID == responseID {
			ticket = response.Ticket
		}
	}
	return ticket
}

func loadState(saved []byte) (state, error) {
	var read struct {
		state
		Views []json.RawMessage `json:"views"`
	}
	if err := readSaved(saved, &read, &read.Version); err != nil {
		return state{}, err
	}
	s := read.state
	for i, raw := range read.Views {
		var v view
		if s.Version == 1 {
			v = viewOfVersion1(i, raw)
		} else if json.Unmarshal(raw, &v) != nil {
			return s, errDamagedState
		}
		if v.Name == "" || v.Sealed == nil {
			return s, errDamagedState
		}
		s.Views = appendKeeping(s.Views, v, viewsKept)
	}
	if s.Version = stateVersion; s.Ticket == nil || s.Responses == nil {
		return s, errDamagedState
	}
	return s, nil
}

// readSaved reads JSON into a value, of which version is a field.
func readSaved(saved []byte, into any, version *int) error {
	err := json.Unmarshal(bytes.TrimPrefix(saved, []byte("\ufeff")), into)
	switch {
	case *version < 0 || *version > stateVersion:
		return fmt.Errorf("the state has the unknown version %d; upgrade the client, or pass none", *version)
	case err != nil || *version == 0:
		return errDamagedState
	}
	return nil
}
