package outbox_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/callertest"
)

// partitioned sends a key to the partition that its first byte names, modulo n.
type partitioned struct {
	publisherFunc
	n *atomic.Int64
}

func newPartitioned(n int64, publish publisherFunc) partitioned {
	p := partitioned{publish, new(atomic.Int64)}
	p.n.Store(n)
	return p
}

func (p partitioned) Partitions(context.Context, string) (int, func([]byte) int, error) {
	n := int(p.n.Load())
	return n, func(key []byte) int { return int(key[0]-'0') % n }, nil
}

func TestPartitionThatHangsOrFailsHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	callertest.Each(t, func(t *testing.T, db callertest.DB) {
		const n = 4500 // more than two batches
		pileUp(t, db, "0", n)
		pileUp(t, db, "1", n)
		var j journal
		back := make(chan struct{})
		relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: newPartitioned(3, j.through(publisherFunc(
			func(ctx context.Context, records ...stream.Record) error {
				for _, r := range records {
					select {
					case <-back:
						return nil
					default:
					}
					switch string(r.Key) {
					case "0":
						return stream.ErrUnavailable
					case "1":
						select {
						case <-back:
						case <-ctx.Done():
						}
					}
				}
				return ctx.Err()
			})))})
		for i := range int64(3) {
			for _, key := range []string{"0", "1", "2"} {
				appendAll(t, db, "a", key, tick)
			}
			equal(t, len(awaitBacklog(t, relay, 2*(n+i+1)).Stuck), 0)
		}
		close(back)
		awaitBacklog(t, relay, 0)
		equal(t, j.reached(t), map[string]int{"0": n + 3, "1": n + 3, "2": 3})
		equal(t, len(j.all()), 2*n+9)
	})
}

func TestKeyThatMovesToAnAddedPartitionKeepsItsOrder(t *testing.T) {
	t.Parallel()
	db := callertest.SQLite(t)
	var j journal
	var p partitioned
	p = newPartitioned(2, j.through(publisherFunc(func(_ context.Context, records ...stream.Record) error {
		if p.n.Load() == 2 && string(records[0].Key) == "4" {
			return stream.ErrUnavailable
		}
		return nil
	})))
	appendAll(t, db, "a", "4", tick, tick)
	appendAll(t, db, "a", "1", tick)
	relay, _ := start(t, outbox.Config{Store: db.Store, Publisher: p})
	awaitBacklog(t, relay, 2)
	p.n.Store(3) // key 4 joins key 1, whose partition has passed its messages
	appendAll(t, db, "a", "4", tick)
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"4": 3, "1": 1})
}

// A quota can keep a batch waiting for longer than a lease.
func TestRelayThatWaitsForTheBrokerKeepsItsTopic(t *testing.T) {
	t.Parallel()
	const lease = 2 * time.Second
	db := callertest.SQLite(t)
	var second journal
	waiting := make(chan struct{})
	appendAll(t, db, "a", "k", tick)
	relay, _ := start(t, outbox.Config{Store: db.Store, Lease: lease, Publisher: publisherFunc(func(context.Context, ...stream.Record) error {
		close(waiting)
		time.Sleep(3 * lease / 2)
		return nil
	})})
	<-waiting
	start(t, outbox.Config{Store: db.Store, Lease: lease, Publisher: &second})
	awaitBacklog(t, relay, 0)
	equal(t, len(second.all()), 0)
}
