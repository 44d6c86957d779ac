package ctxbudget

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	"ctxbudget.invalid/ctxbudget/budgetv1"
)

// What the first release's Transport saved after logChat(12, keeper), the same under the name
// "named", and one call of Responses.
const (
	sampleFile      = "testdata/saved-memory-v1.json"
	sampleAuthority = "127.0.0.1:32963"
	sampleSession   = "YXAFI6YMYIEYMZI3JR5HI3R2EP"
	keeper          = "You keep a harbour's log."
)

func logChat(days int, system string) string {
	messages := []map[string]string{{"role": "system", "content": system}, {"role": "user", "content": "Read the log."}}
	for day := 1; day <= days; day++ {
		messages = append(messages,
			map[string]string{"role": "assistant", "content": fmt.Sprintf("Reading day %d.", day)},
			map[string]string{"role": "user", "content": strings.Repeat(fmt.Sprintf("Day %d: a ship came in. ", day), 120)})
	}
	body, _ := json.Marshal(map[string]any{"model": "gpt-4o", "max_tokens": 500, "messages": messages})
	return string(body)
}

func sample(t *testing.T) []byte {
	saved, err := os.ReadFile(sampleFile)
	if err != nil {
		t.Fatal(err)
	}
	return saved
}

func visitWith(m *memory, format Format, body, name string, isChanged bool) *visit {
	request, _ := readDraft(format, []byte(body))
	v, _ := m.enter(historyOf(request, &budgetv1.DecideRequest{}), name, "host", sampleAuthority)
	v.leave(isChanged)
	return v
}

func TestAMemoryOfVersion1OpensWholeAlsoAfterItWasSavedAgain(t *testing.T) {
	m, err := loadMemory(sample(t), 10)
	if err == nil {
		m, err = loadMemory(m.save(), 10)
	}
	if err != nil {
		t.Fatal(err)
	}
	const chained = `{"model": "gpt-4o", "previous_response_id": "resp_ac8924b255de491ba351f1a3d6a19ac1", "input": "Go on."}`
	if k := visitWith(m, OpenAIResponses, chained, "", false).held.now(); k.SessionID != "Y52U7VHFMMGDLODOUCRLGU4FI5" {
		t.Errorf("the chain went on as %s", k.SessionID)
	}
	for name, id := range map[string]string{"": sampleSession, "named": "named"} {
		k := visitWith(m, OpenAIChat, logChat(13, keeper), name, false).held.now()
		if k.SessionID != id || k.Generation != 1 || len(k.Views) != 1 || k.Views[0].Name != "v1-0" {
			t.Errorf("%s went on as %+v", id, k.state)
		}
	}
	if stranger := visitWith(m, OpenAIChat, logChat(12, "Another user's."), "", false); len(stranger.relatives) == 0 || len(stranger.hints()) > 0 {
		t.Errorf("a stranger has %d relatives, and is offered %d of their views", len(stranger.relatives), len(stranger.hints()))
	}
}

func TestDamagedStateIsRefusedAndChangesNothing(t *testing.T) {
	transport := silentClient(t).Transport(nil, WithState(sample(t)))
	saved := string(transport.Save())
	for before, after := range map[string]string{
		`"sealed":"`: `"sealed":"!`, `"views":[`: `"views":[null,`, `"keys":[`: `"keys":["",`,
		`"conversations"`: `"others"`, `"version":2`: `"version":3`,
	} {
		if err := transport.Restore([]byte(strings.Replace(saved, before, after, 1))); err == nil {
			t.Errorf("%s was taken", after)
		}
	}
	if err := transport.Restore([]byte("\ufeff" + string(transport.Save()) + "\r\n")); err != nil || string(transport.Save()) != saved {
		t.Errorf("got %v and %s", err, transport.Save())
	}
}

func TestOneOffCallsPushOutNoAgentAndLeaveNothingBehind(t *testing.T) {
	m := newMemory(20)
	step := func(isChanged bool, texts ...string) *held {
		return visitWith(m, OpenAIChat, chat(texts...), "", isChanged).held
	}
	fitted, plain := step(true, "task", "b"), step(false, "another task")
	step(false, "another task", "b")
	for number := range 1000 {
		step(false, fmt.Sprint(number))
	}
	if step(false, "task", "b", "c") != fitted || step(false, "another task", "b", "c") != plain {
		t.Error("an agent was forgotten")
	}
	if len(m.all) != 20 || len(m.byKey) != 22 || len(m.byMessage) != 22 || m.bytes != 24*bytesPerMessage {
		t.Errorf("%d conversations, %d keys, %d messages and %d bytes", len(m.all), len(m.byKey), len(m.byMessage), m.bytes)
	}
}

func TestAMemoryFullOfFinishedAgentsLetsNewOnesGoOn(t *testing.T) {
	m := newMemory(20)
	for number := range 20 {
		visitWith(m, OpenAIChat, chat(fmt.Sprint(number)), "", true)
	}
	first := visitWith(m, OpenAIChat, chat("first"), "", false).held
	visitWith(m, OpenAIChat, chat("second"), "", false)
	if visitWith(m, OpenAIChat, chat("first", "b"), "", false).held != first {
		t.Error("it was forgotten")
	}
}
