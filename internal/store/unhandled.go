package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
)

// Replay tells which events were handled in an earlier round: all in its stretches, but for a list.
type Replay struct {
	Stretches Stretches
	// unhandled has offsets in order: each doubled, plus 1 if the rejection hook has had its record.
	unhandled map[stream.Partition][]int64
}

// anywhere is the partition whose offsets are the hashes of events. Another record of
// an event may be read first, and its own may come to hold another under a new mapping.
var anywhere stream.Partition

func eventHash(key string, id *entity.Identity) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %d %d", key, id.Source, id.Seq, id.Fingerprint))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 2)
}

// Handled reports whether an event's handler, or else the rejection hook, has committed for it before.
func (r *Replay) Handled(record *stream.Record, key string, id *entity.Identity, byHook bool) bool {
	if s := r.Stretches[record.Partition]; record.Offset >= s.Cut || record.Offset < s.Low {
		return false
	}
	listed, hooked := r.lists(record.Partition, int64(record.Offset))
	if len(r.unhandled[anywhere]) > 0 {
		also, alsoHooked := r.lists(anywhere, eventHash(key, id))
		listed, hooked = listed || also, hooked || alsoHooked
	}
	return !listed || byHook && hooked
}

func (r *Replay) lists(p stream.Partition, offset int64) (listed, hooked bool) {
	_, listed = slices.BinarySearch(r.unhandled[p], 2*offset)
	_, hooked = slices.BinarySearch(r.unhandled[p], 2*offset+1)
	return listed || hooked, hooked
}

// ReadReplay returns that of a round.
func (es Entities) ReadReplay(ctx context.Context, round int64) (r Replay, err error) {
	if round == 0 {
		return r, nil
	}
	if r.Stretches, err = es.ReadStretches(ctx, round); err != nil {
		return r, err
	}
	r.unhandled = map[stream.Partition][]int64{}
	return r, es.query(ctx, "SELECT topic, part, 2 * pos + compensated FROM inorder_unhandled"+ofMachine+"AND round = $2 ORDER BY topic, part, pos", func(row Row) error {
		var p stream.Partition
		var mark int64
		err := row.Scan(&p.Topic, &p.Index, &mark)
		r.unhandled[p] = append(r.unhandled[p], mark)
		return err
	}, round)
}
