package admin

import (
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

func keyed(key []byte) (k Keyed) {
	k.Key, k.KeyBase64 = text(key)
	return k
}

// Entity is where an entity stands.
type Entity struct {
	Keyed
	// Seq is the last number consumed, or nil. In arrival mode it counts events.
	Seq   *sequence.Number `json:"seq"`
	State string           `json:"state"`
}

// Step is one consumed event, or with a nil Seq a direct transition.
type Step struct {
	Keyed
	Seq  *sequence.Number `json:"seq"`
	Type string           `json:"type"`
	From string           `json:"from"`
	To   string           `json:"to"`
	// Outcome is applied, ignored or rejected.
	Outcome string    `json:"outcome"`
	At      time.Time `json:"at"`

	version int64
}

// kept is a parked, rejected or malformed record.
type kept struct {
	Keyed
	Seq    *sequence.Number `json:"seq"`
	Type   string           `json:"type"`
	Reason string           `json:"reason,omitempty"`
	Cause  string           `json:"cause,omitempty"`
	At     time.Time        `json:"at"`
	Record *Record          `json:"record,omitempty"`

	version int64
}

type violation struct {
	Keyed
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

func number(n int64) *sequence.Number {
	if n < 0 {
		return nil
	}
	return new(sequence.Number(n))
}

func moment(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros).UTC()
}

// Each query ends in a condition, so that more can follow.
const (
	selectEntities   = "SELECT key, seq, state FROM inorder_entities WHERE machine = $1 "
	selectViolations = "SELECT key, seq, kind, type, state, detail, at FROM inorder_violations WHERE machine = $1 "
	repairColumns    = "SELECT id, key, action, reason, result, requested_at, done_at FROM inorder_repairs "
	selectRepairs    = repairColumns + "WHERE machine = $1 "

	withRecords    = "envelope, value"
	withoutRecords = "NULL, NULL"
)

func selectParked(records string) string {
	return "SELECT key, seq, type, '', '', at, 0, " + records + " FROM inorder_parked WHERE machine = $1 "
}

func selectRejected(records string) string {
	return "SELECT key, seq, type, reason, cause, at, has_step * (after + 1), " + records + " FROM inorder_rejected WHERE machine = $1 "
}

const selectMalformed = "SELECT key, seq, type, 'malformed', cause, at, 0, envelope, value FROM inorder_malformed WHERE machine = $1 "

func scanEntity(r store.Row) (e Entity, err error) {
	var key []byte
	var seq int64
	err = r.Scan(&key, &seq, &e.State)
	e.Keyed, e.Seq = keyed(key), number(seq)
	return e, err
}

func stepOf(key string, s entity.Step) Step {
	return Step{keyed([]byte(key)), number(int64(s.Seq)), s.Type, s.From, s.To, s.Outcome, moment(s.At), s.Version}
}

func scanViolation(r store.Row) (v violation, err error) {
	var key []byte
	var seq, at int64
	err = r.Scan(&key, &seq, &v.Kind, &v.Type, &v.State, &v.Detail, &at)
	v.Keyed, v.Seq, v.At = keyed(key), number(seq), moment(at)
	return v, err
}

func scanRepair(r store.Row) (p Repair, err error) {
	var key []byte
	var requested, done int64
	err = r.Scan(&p.ID, &key, &p.Action, &p.Reason, &p.Result, &requested, &done)
	p.Keyed, p.RequestedAt, p.DoneAt = keyed(key), moment(requested), moment(done)
	return p, err
}

func scanKept(r store.Row) (k kept, err error) {
	var key, envelope, value []byte
	var seq, at int64
	err = r.Scan(&key, &seq, &k.Type, &k.Reason, &k.Cause, &at, &k.version, &envelope, &value)
	k.Keyed, k.Seq, k.At = keyed(key), number(seq), moment(at)
	if err == nil && envelope != nil {
		k.Record, err = parseRecord(envelope, value)
	}
	return k, err
}

func parseRecord(envelope, value []byte) (*Record, error) {
	body, err := store.ParseBody(envelope, value)
	if err != nil {
		return nil, err
	}
	r := &body.Record
	record := &Record{
		Topic: r.Partition.Topic, Partition: r.Partition.Index, Offset: int64(r.Offset),
		Keyed: keyed(r.Key), Bytes: bytesOf(r.Value),
	}
	if year := r.Time.UTC().Year(); year >= 0 && year <= 9999 { // JSON can write no other
		record.Time = r.Time.UTC()
	}
	for _, h := range r.Headers {
		record.Headers = append(record.Headers, Header{keyed([]byte(h.Name)), bytesOf(h.Value)})
	}
	return record, nil
}
