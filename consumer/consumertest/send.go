package consumertest

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/transition"
	"github.com/inorder/inorder/sequence"
)

// Event is a record in the form that a machine's default fields read.
type Event struct {
	Key  string
	Seq  sequence.Number
	Type string
	// Payload defaults to {}.
	Payload string
	// ID is optional, and tells a repeat if the machine maps header.id.
	ID string
	// Topic defaults to the machine's first. Source, if not empty, goes in the header
	// "source". Set the one that the machine's fields.source reads.
	Topic, Source string
}

// Events returns one entity's events, numbered from 1. Each has an ID made of
// its key and number.
func Events(key string, types ...string) []Event {
	events := make([]Event, len(types))
	for i, eventType := range types {
		events[i] = Event{Key: key, Seq: sequence.Number(i + 1), Type: eventType, ID: key + "/" + strconv.Itoa(i+1)}
	}
	return events
}

// EventsOn is [Events] for one of several topics that each number their own.
func EventsOn(topic, key string, types ...string) []Event {
	events := Events(key, types...)
	for i := range events {
		events[i].Topic = topic
	}
	return events
}

// Record returns e with its number, type, id and source in headers.
func (e Event) Record() stream.Record {
	r := stream.Record{Key: []byte(e.Key), Value: []byte(cmp.Or(e.Payload, "{}")), Headers: []stream.Header{
		{Name: "seq", Value: strconv.AppendInt(nil, int64(e.Seq), 10)}, {Name: "type", Value: []byte(e.Type)},
	}}
	r.Partition.Topic = e.Topic
	if e.ID != "" {
		r.Headers = append(r.Headers, stream.Header{Name: "id", Value: []byte(e.ID)})
	}
	if e.Source != "" {
		r.Headers = append(r.Headers, stream.Header{Name: "source", Value: []byte(e.Source)})
	}
	return r
}

// Send delivers the events in the order given, and returns once everything due
// is committed. As in production, different entities' handlers run in no fixed
// order. An event that the machine cannot read ends the test.
func (h *Harness) Send(events ...Event) {
	h.tb.Helper()
	records := make([]stream.Record, len(events))
	for i, e := range events {
		records[i] = e.Record()
	}
	before := h.Stats().Machines
	h.SendRecords(records...)
	for machine, counts := range h.Stats().Machines {
		if counts.Events[entity.Malformed] > before[machine].Events[entity.Malformed] {
			cause, err := store.LatestMalformed(h.tb.Context(), h.driver(), machine)
			h.check(err)
			h.tb.Fatalf("consumertest: an event is malformed: %s. For a machine with its own fields or decoder, use SendRecords", cause)
		}
	}
}

// SendRecords is [Harness.Send] for records of any shape; those that are
// malformed are only counted. A record keeps its topic and partition, and goes to
// the machine that reads that topic, or else to this one. It gets the next
// offset and, where it lacks them, the machine's first topic and the clock's time.
// If this machine's sources are its topics, a topic that no machine reads ends the test.
func (h *Harness) SendRecords(records ...stream.Record) {
	h.tb.Helper()
	records = slices.Clone(records)
	declared := h.asDeclared()
	for i := range records {
		r := &records[i]
		r.Partition.Topic, r.Offset = cmp.Or(r.Partition.Topic, h.machine.Topics[0]), h.offset
		if !slices.ContainsFunc(h.machines, func(m config.Machine) bool { return slices.Contains(m.Topics, r.Partition.Topic) }) {
			h.check(compile.CheckSource(&declared, r.Partition.Topic))
		}
		if h.offset++; r.Time.IsZero() {
			r.Time = h.Now()
		}
	}
	h.run(records)
}

// Transition does what a store's Transition does, commits, and lets the consumer
// act on the new state.
func (h *Harness) Transition(key, event string, opts ...consumer.TransitionOption) (move consumer.Move, err error) {
	h.tb.Helper()
	machine, err := h.machine.Compile()
	h.check(err)
	h.Settle() // tells the store of the consumer's hooks
	err = h.driver().InTx(h.tb.Context(), func(c store.Conn) (err error) {
		move, err = transition.Request{Machine: machine, Key: key, Event: event, Options: opts, At: h.Now()}.Do(h.tb.Context(), c)
		return err
	})
	h.Settle()
	return move, err
}
