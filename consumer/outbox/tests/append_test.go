package outbox_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/sequence"
)

func TestDefaultFieldsReadWhatIsPublished(t *testing.T) {
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		const key = "\x00\xff'; --"
		own := []stream.Header{{Name: "trace", Value: []byte("\xfe")}, {Name: "trace"}}
		appendAll(t, db, "orders", key, consumer.Message{Type: "pay é", Payload: []byte("\x00\x01"), Headers: own, ID: "mine"}, tick, tick)
		var j journal
		relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: &j})
		awaitBacklog(t, relay, 0)

		records := j.all()
		decoder, err := decode.New(config.Machine{})
		must(t, err)
		event, err := decoder.Decode(&records[0])
		must(t, err)
		equal(t, event, decode.Event{Key: key, Seq: 1, Type: "pay é", Payload: []byte("\x00\x01")})
		equal(t, records[0].Partition.Topic, "orders")
		equal(t, records[0].Headers[2:], append([]stream.Header{{Name: "id", Value: []byte("mine")}}, own...))
		equal(t, records[1].Value, []byte{})
		if a, b := string(records[1].Header("id")), string(records[2].Header("id")); a == "" || a == b {
			t.Errorf("the ids are %q and %q", a, b)
		}
	})
}

func TestNumbering(t *testing.T) {
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		from := func(n sequence.Number) consumer.Message { return consumer.Message{Type: "tick", First: &n} }
		undo := errors.New("roll back")
		for i, step := range []struct {
			topic, key string
			m          consumer.Message
			end        error
			want       sequence.Number
		}{
			{"a", "k", tick, undo, 1}, {"a", "k", tick, nil, 1}, {"a", "k", tick, undo, 2}, {"a", "k", tick, nil, 2},
			{"b", "k", tick, nil, 1}, {"a", "zero", from(0), nil, 0},
			{"a", "old", from(41), nil, 41}, {"a", "old", from(41), nil, 42}, {"a", "old", from(99), nil, 43},
		} {
			err := db.Do(func(tx *callertest.Tx) error {
				got, err := tx.Append(step.topic, step.key, step.m)
				if err != nil || got != step.want {
					t.Errorf("step %d: got %d, %v; want %d", i, got, err, step.want)
				}
				return step.end
			})
			equal(t, err, step.end)
		}
	})
}

func TestInvalidMessageLeavesTheTransactionUsable(t *testing.T) {
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		must(t, db.Do(func(tx *callertest.Tx) error {
			for _, c := range []struct {
				topic, key string
				m          consumer.Message
				want       string
			}{
				{"", "k", tick, "not a topic name"},
				{"two words", "k", tick, "not a topic name"},
				{"a", "", tick, "key has 0 bytes"},
				{"a", strings.Repeat("k", 1025), tick, "key has 1025 bytes"},
				{"a", "k", consumer.Message{}, "the type"},
				{"a", "k", consumer.Message{Type: "nul\x00"}, "the type"},
				{"a", "k", consumer.Message{Type: "t", ID: strings.Repeat("i", 1025)}, "id has 1025"},
				{"a", "k", consumer.Message{Type: "t", First: new(sequence.None)}, "negative"},
				{"a", "k", consumer.Message{Type: "t", Headers: []stream.Header{{Name: "seq"}}}, `"seq" is set by the outbox`},
				{"a", "k", consumer.Message{Type: "t", Headers: []stream.Header{{Name: "\xff"}}}, "not UTF-8"},
				{"a", "k", consumer.Message{Type: "t", Payload: make([]byte, 16<<20)}, "the record has"},
			} {
				if _, err := tx.Append(c.topic, c.key, c.m); !errors.Is(err, consumer.ErrInvalidMessage) || !strings.Contains(err.Error(), c.want) {
					t.Errorf("got %v, want %q", err, c.want)
				}
			}
			seq, err := tx.Append("a", "k", tick)
			equal(t, seq, 1)
			return err
		}))
	})
}
