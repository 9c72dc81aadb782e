// Package decode finds an event in a record, at the places that a machine's
// fields name, and holds it to the limits.
package decode

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode/place"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// The limits, in bytes. That of a type is statemachine.MaxName.
const (
	MaxKey    = 1 << 10
	MaxID     = 1 << 10
	MaxSource = 256
	MaxRecord = 16 << 20
)

// ErrTombstone is returned for a record with a null value and no type
// elsewhere. It holds no event, and is not malformed.
var ErrTombstone = errors.New("tombstone")

// Event is what a record says. Only Payload and Raw share the record's memory.
type Event struct {
	Key string
	// Source says who numbered the event. It is empty if the machine has none.
	Source string
	// Seq is sequence.None in arrival mode, and with Wide.
	Seq sequence.Number
	// Wide is an increasing position that is no 64-bit number, as bytes that sort like it.
	Wide string
	Type string
	// ID is empty if the event has none.
	ID string
	// Payload is nil if none of its places is present.
	Payload []byte
	// Raw is the record's value, if Payload is all of it turned into JSON.
	Raw []byte
}

// Content returns the bytes by which a repeat of an event with no ID is known.
func (e *Event) Content() []byte {
	if e.Raw != nil {
		return e.Raw
	}
	return e.Payload
}

// Decoder reads the records of one machine. It is safe for concurrent use.
type Decoder struct {
	mode                               sequence.Mode
	tree                               tree
	key, source, seq, typ, id, payload field
	// types holds the declared event types, so that they need no copy.
	types map[string]string
	// unframesKey says that the format is registry, and that some place reads
	// the record's key other than as a binary integer.
	framed, unframesKey bool
}

// New returns a decoder for m's fields and mode, which may lack their defaults.
func New(m config.Machine) (*Decoder, error) {
	m = m.WithDefaults()
	d := &Decoder{mode: m.Sequence.Mode, types: map[string]string{}}
	err := errors.Join(
		d.tree.add(&d.key, "key", m.Fields.Key),
		d.tree.add(&d.source, "source", m.Fields.Source),
		d.tree.add(&d.seq, "seq", m.Fields.Seq),
		d.tree.add(&d.typ, "type", m.Fields.Type),
		d.tree.add(&d.id, "id", m.Fields.ID),
		d.tree.add(&d.payload, "payload", m.Fields.Payload),
	)
	if err != nil {
		return nil, fmt.Errorf("machine %q: %w", m.Name, err)
	}
	d.source.absent = fmt.Errorf("%w, and fields.source requires one", d.source.absent)
	d.framed = m.Format == config.FormatRegistry
	d.unframesKey = d.framed && slices.ContainsFunc([]field{d.key, d.source, d.seq, d.typ, d.id, d.payload}, d.tree.readsKey)
	for _, t := range m.Transitions {
		d.types[t.Event] = t.Event
	}
	for _, event := range m.Ignore {
		d.types[event] = event
	}
	return d, nil
}

// KeyMapping says how keys are found. A store remembers it, and refuses a
// consumer whose keys could differ.
func (d *Decoder) KeyMapping() string { return d.mapping(d.key) }

// SourceMapping is [Decoder.KeyMapping] for sources, and empty if there are none.
func (d *Decoder) SourceMapping() string { return d.mapping(d.source) }

func (d *Decoder) mapping(f field) string {
	exprs := make([]string, len(f.choices))
	for i, c := range f.choices {
		exprs[i] = c.expr
	}
	if d.framed && d.tree.readsKey(f) {
		return strings.Join(exprs, ", ") + " in format registry"
	}
	return strings.Join(exprs, ", ")
}

// ReadsTopic reports whether any field is taken from the record's topic.
func (d *Decoder) ReadsTopic() bool {
	return slices.ContainsFunc(d.tree, func(n node) bool { return n.Op == place.Topic })
}

// Decode returns r's event, which has passed [Decoder.Check]. Any error but
// [ErrTombstone] is the reason why r is malformed: short, valid UTF-8 with no
// control characters. With it come the fields that could be read, each within
// its limit, so that the record can be filed under its entity.
func (d *Decoder) Decode(r *stream.Record) (Event, error) {
	if err := checkSize(r); err != nil {
		return Event{Seq: sequence.None}, err
	}
	return d.decode(r, false)
}

func (d *Decoder) decode(r *stream.Record, bodyIsJSON bool) (Event, error) {
	e := Event{Seq: sequence.None}
	var few [24]slot // on the stack, and enough for most machines
	w := walk{tree: d.tree, record: r, bodyIsJSON: bodyIsJSON, slots: slices.Grow(few[:0], len(d.tree))[:len(d.tree)]}

	typ, typeErr := w.text(&d.typ, statemachine.CheckName)
	if r.Value == nil && errors.Is(typeErr, d.typ.absent) {
		return e, ErrTombstone
	}
	key, keyErr := w.text(&d.key, checkKey)
	var id string
	var sourceErr, idErr, seqErr, payloadErr error
	if len(d.source.choices) > 0 {
		var source string
		source, sourceErr = w.text(&d.source, checkSource)
		if e.Source = r.Partition.Topic; source != e.Source { // a topic needs no copy
			e.Source = strings.Clone(source)
		}
	}
	if len(d.id.choices) > 0 {
		if id, idErr = w.id(&d.id); errors.Is(idErr, d.id.absent) {
			idErr = nil
		}
	}
	if d.mode != sequence.Arrival {
		e.Seq, e.Wide, seqErr = w.position(&d.seq, d.mode)
	}
	e.Payload, payloadErr = w.bytes(&d.payload)
	e.Key, e.ID = strings.Clone(key), strings.Clone(id)
	if e.Type = d.types[typ]; e.Type == "" {
		e.Type = strings.Clone(typ)
	}
	// The type goes first: if the body is not JSON, that explains the rest.
	for _, err := range [...]error{typeErr, keyErr, sourceErr, seqErr, idErr, payloadErr} {
		if err != nil {
			return e, err
		}
	}
	return e, nil
}

// Check applies the limits to an event that some other decoder found in r.
// In arrival mode e.Seq must be sequence.None.
func (d *Decoder) Check(r *stream.Record, e Event) error {
	if err := checkSize(r); err != nil {
		return err
	}
	if err := checkKey(e.Key); err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if e.Source == "" && len(d.source.choices) > 0 {
		return errors.New("source: it is empty, and fields.source requires one")
	}
	if err := tooLong(len(e.Source), MaxSource); err != nil {
		return fmt.Errorf("source: %w", err)
	}
	if err := statemachine.CheckName(e.Type); err != nil {
		return fmt.Errorf("type: %w", err)
	}
	if err := checkID(e.ID); err != nil {
		return fmt.Errorf("id: %w", err)
	}
	switch arrival := d.mode == sequence.Arrival; {
	case arrival && e.Seq != sequence.None:
		return fmt.Errorf("seq: mode arrival has no numbers, and the event has %d", e.Seq)
	case !arrival && e.Seq < 0 && e.Wide == "":
		return fmt.Errorf("seq: %d is not %s", e.Seq, numberRange)
	}
	return nil
}

func checkSize(r *stream.Record) error {
	if size := r.Size(); size > MaxRecord {
		return fmt.Errorf("record: %w", tooLong(size, MaxRecord))
	}
	return nil
}

func checkKey(key string) error { return checkRequired(key, MaxKey) }

func checkSource(source string) error { return checkRequired(source, MaxSource) }

func checkRequired(text string, limit int) error {
	if text == "" {
		return errors.New("it is empty")
	}
	return tooLong(len(text), limit)
}

func checkID(id string) error { return tooLong(len(id), MaxID) }

func tooLong(size, limit int) error {
	if size > limit {
		return fmt.Errorf("it has %d bytes, and the limit is %d", size, limit)
	}
	return nil
}
