package consumer_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// quoted has its type in a header, as Spring's JSON header mapper writes it.
func (r *rig) quoted(key, words string) []stream.Record {
	records := r.records(key, words)
	for i, word := range strings.Fields(words) {
		_, eventType, _ := strings.Cut(word, ":")
		records[i].Headers = []stream.Header{{Name: "type", Value: fmt.Appendf(nil, "%q", eventType)}}
	}
	return records
}

func TestParkedEventsFollowACorrectedMapping(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		for _, mode := range []sequence.Mode{sequence.Dense, sequence.Arrival} {
			r := newRig(t, s)
			r.machine.Sequence.Mode = mode
			var log []stream.Record
			for i := range 100 { // more than one step reads
				log = append(log, r.quoted(fmt.Sprint("k", i), "1:create 2:edit 3:pay")...)
			}
			r.run(append([]stream.Record{}, log...)...)
			equal(t, "held", "300 0", fmt.Sprint(r.counts["parked"], r.counts["applied"]))

			r.machine.Fields.Type = []string{"header.type | json"}
			r.run(log...)
			equal(t, "applied, duplicates, conflicts", "300 300 0", fmt.Sprint(r.counts["applied"], r.counts["duplicate"], r.counts["conflict"]))
			equal(t, "states", "paid", r.column("SELECT DISTINCT state FROM inorder_entities WHERE machine = $1"))
			equal(t, "waits", "", r.column("SELECT kind FROM inorder_waits WHERE machine = $1"))
		}
	})
}

func TestRetryReadsMalformedRecordsAgain(t *testing.T) {
	onEachStore(t, func(t *testing.T, s consumer.Store) {
		r := newRig(t, s)
		var handled []string
		r.machine.Sequence.Mode, r.machine.Fields.Type = sequence.Arrival, []string{"body.kind"}
		r.setUp = func(c *consumer.Consumer, machine string) {
			c.Handle(machine, "*", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
				handled = append(handled, fmt.Sprint(e.Record.Offset))
				return nil
			})
		}
		log := r.records("a", ":create"+strings.Repeat(" :edit", 7)+" :pay")
		log = append(log, stream.Record{Partition: log[0].Partition, Offset: 10, Key: []byte("a"), Value: []byte("not JSON")})
		r.run(append([]stream.Record{}, log...)...)
		equal(t, "malformed", "10", fmt.Sprint(r.counts["malformed"]))

		r.machine.Fields.Type = nil
		operator, err := admin.New(s, r.machine)
		check(t, err)
		retry := func() string {
			receipt, err := operator.Retry(t.Context(), admin.Request{Where: admin.Filter{Reason: "malformed"}})
			check(t, err)
			r.run()
			results, err := operator.Await(t.Context(), receipt)
			check(t, err)
			return receipt.Sample[0].Effect + ": " + results.Sample[0].Effect
		}
		equal(t, "the retry", "read 10 malformed records again: recovered 9 records; 1 still malformed", retry())
		equal(t, "another", "read 1 malformed record again: nothing: recovered 0 records; 1 still malformed", retry())
		r.run(log...)
		equal(t, "offsets handled", "1 2 3 4 5 6 7 8 9", strings.Join(handled, " "))
	})
}
