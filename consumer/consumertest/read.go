package consumertest

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
)

// State returns an entity's state, or "" if the store has never seen it.
func (h *Harness) State(key string) string {
	h.tb.Helper()
	return h.explain(key).State
}

// Data returns what an entity's handlers have left with SetData, or "".
func (h *Harness) Data(key string) (data string) {
	h.tb.Helper()
	h.check(h.entities().Standings(h.tb.Context(), store.Scope{Key: key, Limit: 1, Bodies: true}, func(s store.Standing) error {
		if s.Source == "" {
			data = string(s.Data)
		}
		return nil
	}))
	return data
}

// DataAs is [Harness.Data] read as JSON, as consumer.JSONData does.
func DataAs[D any](h *Harness, key string) (data D) {
	h.tb.Helper()
	if text := h.Data(key); text != "" {
		h.check(json.Unmarshal([]byte(text), &data))
	}
	return data
}

// History returns a line for each of an entity's consumed events, deadlines and
// direct transitions, in commit order. A source comes before its number.
//
//	1 create: new -> created
//	2 note: ignored
//	3 ship: rejected
//	payments 1 refund: ignored
//	cancel: created -> cancelled
func (h *Harness) History(key string) (lines []string) {
	h.tb.Helper()
	steps, err := h.Admin().History(h.tb.Context(), key, 0)
	h.check(err)
	for _, s := range steps {
		line := s.Type + ": " + s.Outcome
		if s.Outcome == entity.Applied {
			line = fmt.Sprintf("%s: %s -> %s", s.Type, s.From, s.To)
		}
		if s.Seq != nil {
			line = fmt.Sprintf("%d %s", *s.Seq, line)
		}
		if s.Source != "" {
			line = string(s.Source) + " " + line
		}
		lines = append(lines, line)
	}
	return lines
}

// Wait says why an entity's events are parked. Its Kind is "" if none are.
func (h *Harness) Wait(key string) admin.Wait {
	h.tb.Helper()
	if wait := h.explain(key).Wait; wait != nil {
		return *wait
	}
	return admin.Wait{}
}

// Rejections says why each of an entity's rejected events was, oldest first.
func (h *Harness) Rejections(key string) (all []consumer.Rejection) {
	h.tb.Helper()
	for _, entry := range h.explain(key).Timeline {
		if entry.Kind == entity.Rejected {
			all = append(all, consumer.Rejection{Reason: entry.Reason, Cause: entry.Detail})
		}
	}
	return all
}

// Counts returns the machine's outcomes and violations so far.
func (h *Harness) Counts() consumer.Counts { return h.Stats().Machines[h.machine.Name] }

// Emitted returns what Emit and Append have committed for a topic, in order.
// IDs, being random, are left out.
func (h *Harness) Emitted(topic string) (events []Event) {
	h.tb.Helper()
	for _, row := range h.outbox(topic) {
		events = append(events, Event{Key: string(row.Record.Key), Seq: row.Seq, Type: row.Message.Type, Payload: string(row.Message.Payload)})
	}
	return events
}

// EmittedRecords is [Harness.Emitted] as a relay would publish it.
func (h *Harness) EmittedRecords(topic string) (records []stream.Record) {
	h.tb.Helper()
	for _, row := range h.outbox(topic) {
		records = append(records, row.Record)
	}
	return records
}

func (h *Harness) entities() store.Entities {
	h.tb.Helper()
	m, err := compile.Machine(h.machine)
	h.check(err)
	return store.Entities{Driver: h.driver(), Machine: m}
}

func (h *Harness) outbox(topic string) []outgoing.Row {
	h.tb.Helper()
	rows, err := outgoing.All(h.tb.Context(), h.driver(), topic)
	h.check(err)
	return rows
}

func (h *Harness) explain(key string) admin.Explanation {
	h.tb.Helper()
	story, err := h.Admin().Explain(h.tb.Context(), key, admin.ExplainOptions{Limit: math.MaxInt16})
	h.checkFound(err)
	return story
}

// checkFound lets an unknown entity pass as one with nothing to tell.
func (h *Harness) checkFound(err error) {
	h.tb.Helper()
	if !errors.Is(err, admin.ErrNotFound) {
		h.check(err)
	}
}
