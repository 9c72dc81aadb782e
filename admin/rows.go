package admin

import (
	"encoding/base64"
	"time"
	"unicode/utf8"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Text is bytes that are usually UTF-8. If they are not, JSON leaves the field
// out, and has them in the base64 field beside it.
type Text string

// IsZero tells encoding/json to leave out what it would garble.
func (t Text) IsZero() bool { return !utf8.ValidString(string(t)) }

func text(b []byte) (t Text, base64 []byte) {
	if t = Text(b); t.IsZero() {
		base64 = b
	}
	return t, base64
}

// Keyed is the key of a row. Key always holds it; KeyBase64 does too if it is
// not UTF-8.
type Keyed struct {
	Key       Text   `json:"key,omitzero"`
	KeyBase64 []byte `json:"key_base64,omitempty"`
}

func keyed(key string) (k Keyed) {
	k.Key, k.KeyBase64 = text([]byte(key))
	return k
}

// Sourced is the source of a row, if its machine has sources. A deadline's event and a
// direct transition have none. Source always holds it; SourceBase64 does too if it is not UTF-8.
type Sourced struct {
	Source       Text   `json:"source,omitempty,omitzero"`
	SourceBase64 string `json:"source_base64,omitempty"`
}

func sourced(source string) Sourced {
	name, raw := text([]byte(source))
	return Sourced{name, base64.StdEncoding.EncodeToString(raw)}
}

// Carried is the data that an entity carries. Data always holds it; DataBase64 does
// too if it is not UTF-8.
type Carried struct {
	Data       Text   `json:"data,omitempty,omitzero"`
	DataBase64 []byte `json:"data_base64,omitempty"`
}

func carried(data []byte) (c Carried) {
	c.Data, c.DataBase64 = text(data)
	return c
}

// Entity is where an entity stands.
type Entity struct {
	Keyed
	// Seq is the last number consumed, or nil. In arrival mode it counts events.
	// With sources it is nil, and each has its own: see [Explanation].
	Seq   *sequence.Number `json:"seq"`
	State string           `json:"state"`
}

// Step is one consumed event, or with a nil Seq a direct transition or a deadline's event.
type Step struct {
	Keyed
	Seq  *sequence.Number `json:"seq"`
	Type string           `json:"type"`
	From string           `json:"from"`
	To   string           `json:"to"`
	// Outcome is applied, ignored or rejected.
	Outcome string    `json:"outcome"`
	At      time.Time `json:"at"`
	Sourced
	// Deadline says that a deadline raised the event.
	Deadline bool `json:"deadline,omitempty"`
}

// kept is a parked, rejected or malformed record.
type kept struct {
	Keyed
	Sourced
	Seq      *sequence.Number `json:"seq"`
	Type     string           `json:"type"`
	Deadline bool             `json:"deadline,omitempty"`
	Reason   string           `json:"reason,omitempty"`
	Cause    string           `json:"cause,omitempty"`
	At       time.Time        `json:"at"`
	Record   *Record          `json:"record,omitempty"`
}

type violation struct {
	Keyed
	Sourced
	Seq    *sequence.Number `json:"seq"`
	Kind   string           `json:"kind"`
	Type   string           `json:"type"`
	State  string           `json:"state"`
	Detail string           `json:"detail"`
	At     time.Time        `json:"at"`
}

// Repair is a request and what came of it. A prune has an empty key.
type Repair struct {
	ID int64 `json:"id"`
	Keyed
	Action string `json:"action"`
	Reason string `json:"reason"`
	// Result is empty and DoneAt is zero until a consumer has carried it out.
	Result      string    `json:"result"`
	RequestedAt time.Time `json:"requested_at"`
	DoneAt      time.Time `json:"done_at,omitzero"`
	Sourced
}

// Record is a kept record, byte for byte.
type Record struct {
	Topic     string    `json:"topic"`
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time,omitzero"`
	Keyed
	Headers []Header `json:"headers,omitempty"`
	Bytes
}

// Header is one header of a record.
type Header struct {
	Keyed
	Bytes
}

// Bytes is the value of a record or a header. Value always holds it;
// ValueBase64 does too if it is not UTF-8.
type Bytes struct {
	Value       Text   `json:"value,omitzero"`
	ValueBase64 []byte `json:"value_base64,omitempty"`
	// Null tells no value from an empty one.
	Null bool `json:"null,omitempty"`
}

func bytesOf(value []byte) (b Bytes) {
	b.Value, b.ValueBase64 = text(value)
	b.Null = value == nil
	return b
}

func number(n sequence.Number) *sequence.Number {
	if n < 0 {
		return nil
	}
	return &n
}

func moment(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

func (a *Admin) entityOf(s store.Standing) Entity {
	return Entity{keyed(s.Key), number(s.Seq), a.state(s.State)}
}

func (a *Admin) stepOf(key string, s entity.Step) Step {
	return Step{keyed(key), number(s.Seq), a.event(s.Type), a.state(s.From), a.state(s.To), s.Outcome, moment(s.At), sourced(s.Source), s.ByDeadline}
}

func (a *Admin) violationOf(v store.Violation) violation {
	return violation{keyed(v.Key), sourced(v.Source), number(v.Seq), v.Kind, a.event(v.Type), a.state(v.State), v.Detail, moment(v.At)}
}

func repairOf(p store.Repair) Repair {
	return Repair{p.ID, keyed(p.Key), p.Action, p.Reason, p.Result, moment(p.RequestedAt), moment(p.DoneAt), sourced(p.Source)}
}

func (a *Admin) keptOf(k store.Kept) kept {
	return kept{keyed(k.Key), sourced(k.Source), number(k.Seq), a.event(k.Type), k.ByDeadline, k.Reason, k.Cause, moment(k.At), recordOf(k.Body)}
}

func recordOf(body *entity.Body) *Record {
	if body == nil {
		return nil
	}
	r := &body.Record
	record := &Record{
		Topic: r.Partition.Topic, Partition: r.Partition.Index, Offset: int64(r.Offset),
		Keyed: keyed(string(r.Key)), Bytes: bytesOf(r.Value),
	}
	if year := r.Time.UTC().Year(); year >= 0 && year <= 9999 { // JSON can write no other
		record.Time = r.Time.UTC()
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, Header{keyed(h.Name), bytesOf(h.Value)})
	}
	return record
}
