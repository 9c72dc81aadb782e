// Package outgoing is the outbox as it is stored: how a record is numbered and
// written, and how a relay reads it back.
//
// A writer locks the entity's row in inorder_numbers before its record gets an
// id, and keeps the lock until it commits, so an entity's records become visible
// in the order of their ids. Those of different entities do not: a late commit
// can fall behind any id that a relay has reached. So a relay learns of commits
// by comparing snapshots, and reads only what its latest snapshot holds.
//
// MySQL shows no transaction ids. There a relay gives the records that it finds
// committed an id of that kind, and a snapshot is the latest that was given.
package outgoing

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/topicname"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// ErrInvalid reports a message that is incomplete or over a limit.
var ErrInvalid = errors.New("invalid message")

// Message is consumer.Message.
type Message struct {
	Type    string
	Payload []byte
	Headers []stream.Header
	ID      string
	First   *sequence.Number
}

const firstNumber = "coalesce((SELECT f.seq + 1 FROM inorder_forgotten_numbers AS f WHERE f.digest = $9 AND f.topic = $2), $3)"

// appendSQL makes its transaction durable, since after a crash a commit that was
// published but not stored would have its number given out again.
const appendSQL = `/*pg: WITH numbered AS ( */
	INSERT INTO inorder_numbers AS n (key, topic, seq) VALUES ($1, $2, ` + firstNumber + `)
	ON CONFLICT (key, topic) DO UPDATE SET seq = n.seq + 1 /*pg: RETURNING seq) */ /*sqlite: ; */
	INSERT INTO inorder_outbox (key, topic, seq, at, type, event_id, headers, value)
	SELECT $1, $2, seq, $4, $5, $6, $7, $8
	FROM /*pg: numbered WHERE CASE current_setting('synchronous_commit')
		WHEN 'off' THEN set_config('synchronous_commit', 'local', true) <> '' ELSE true END */
	/*sqlite: inorder_numbers WHERE key = $1 AND topic = $2 */ RETURNING seq
	/*mysql instead: INSERT INTO inorder_numbers (key, topic, seq) VALUES ($1, $2, ` + firstNumber + `) ON CONFLICT (key, topic) DO UPDATE SET seq = seq + 1;
	INSERT INTO inorder_outbox (key, topic, seq, at, type, event_id, headers, value)
	VALUES ($1, $2, (SELECT n.seq FROM inorder_numbers AS n WHERE n.key = $1 AND n.topic = $2), $4, $5, $6, $7, $8);
	SELECT seq FROM inorder_numbers WHERE key = $1 AND topic = $2 */`

// Numbering names the topic and key of an op that [Op] made, and is empty for any other.
func Numbering(op *store.Op) string {
	if !op.Own || op.SQL != appendSQL {
		return ""
	}
	return string(op.Args[0].([]byte)) + "\x00" + op.Args[1].(string)
}

// Op checks m and returns the statement that appends it. The statement has its
// own copy of m's bytes.
func Op(topic, key string, m Message) (store.Op, error) {
	m.ID = cmp.Or(m.ID, rand.Text())
	first := sequence.Number(1)
	if m.First != nil {
		first = *m.First
	}
	if err := m.check(topic, key, first); err != nil {
		return store.Op{}, fmt.Errorf("%w for key %.64q of topic %.64q: %w", ErrInvalid, key, topic, err)
	}
	headers := []byte{}
	if len(m.Headers) > 0 {
		headers, _ = json.Marshal(m.Headers) // strings and bytes cannot fail to marshal
	}
	return store.Op{SQL: appendSQL, Own: true, Args: []any{
		[]byte(key), topic, int64(first), time.Now().UnixMicro(), m.Type, []byte(m.ID), headers, append([]byte{}, m.Payload...),
		store.NumbersDigest(key),
	}}, nil
}

// Append writes m in the transaction c, and returns its number.
func Append(ctx context.Context, c store.Conn, topic, key string, m Message) (sequence.Number, error) {
	op, err := Op(topic, key, m)
	if err != nil {
		return sequence.None, err
	}
	var seq int64
	if _, err := store.QueryRow(ctx, c, op.SQL, op.Args, &seq); err != nil {
		return sequence.None, fmt.Errorf("append to topic %s: %w", topic, err)
	}
	return sequence.Number(seq), nil
}

var ownHeaders = [...]string{"seq", "type", "id"}

func (m *Message) check(topic, key string, first sequence.Number) error {
	if err := topicname.Check(topic); err != nil {
		return err
	}
	switch {
	case key == "" || len(key) > decode.MaxKey:
		return fmt.Errorf("the key has %d bytes, not 1 to %d", len(key), decode.MaxKey)
	case len(m.ID) > decode.MaxID:
		return fmt.Errorf("the id has %d bytes, and the limit is %d", len(m.ID), decode.MaxID)
	case first < 0:
		return fmt.Errorf("its First (%d) is negative", first)
	}
	if err := statemachine.CheckName(m.Type); err != nil {
		return fmt.Errorf("the type: %w", err)
	}
	for _, h := range m.Headers {
		if slices.Contains(ownHeaders[:], h.Name) {
			return fmt.Errorf("the header %q is set by the outbox", h.Name)
		} else if !utf8.ValidString(h.Name) {
			return fmt.Errorf("the header name %.64q is not UTF-8", h.Name)
		}
	}
	if r := m.Record(topic, []byte(key), math.MaxInt64); r.Size() > decode.MaxRecord {
		return fmt.Errorf("the record has %d bytes, and the limit is %d", r.Size(), decode.MaxRecord)
	}
	return nil
}

// Record is m as it is published.
func (m *Message) Record(topic string, key []byte, seq sequence.Number) stream.Record {
	headers := make([]stream.Header, 0, len(ownHeaders)+len(m.Headers))
	for i, value := range [...]string{strconv.FormatInt(int64(seq), 10), m.Type, m.ID} {
		headers = append(headers, stream.Header{Name: ownHeaders[i], Value: []byte(value)})
	}
	r := stream.Record{Partition: stream.Partition{Topic: topic}, Key: key, Value: m.Payload, Headers: append(headers, m.Headers...)}
	if r.Value == nil { // a null value would be a tombstone
		r.Value = []byte{}
	}
	return r
}
