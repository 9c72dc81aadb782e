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
	// unhandled has hashes in order: each doubled, plus 1 if the rejection hook has had its event.
	unhandled []int64
}

// The list has both records and events. Another record of an event may be read first, and its
// own may come to hold another under a new mapping. A record's time tells it from one that has
// taken its place in a log that was cut.

func recordHash(r *stream.Record) int64 {
	return hashOf("%q %d %d %d", r.Partition.Topic, r.Partition.Index, r.Offset, r.Time.UnixMicro())
}

func eventHash(key string, id *entity.Identity) int64 {
	return hashOf("%q %q %d %d", key, id.Source, id.Seq, id.Fingerprint)
}

func hashOf(format string, parts ...any) int64 {
	sum := sha256.Sum256(fmt.Appendf(nil, format, parts...))
	return int64(binary.BigEndian.Uint64(sum[:]) >> 2)
}

// Handled reports whether an event's handler, or else the rejection hook, has committed for it before.
func (r *Replay) Handled(record *stream.Record, key string, id *entity.Identity, byHook bool) bool {
	if s := r.Stretches[record.Partition]; record.Offset >= s.Cut || record.Offset < s.Low {
		return false
	} else if len(r.unhandled) == 0 {
		return true
	}
	ofRecord, ofEvent := 2*recordHash(record), 2*eventHash(key, id)
	if r.lists(ofRecord+1) || r.lists(ofEvent+1) {
		return byHook
	}
	return !r.lists(ofRecord) && !r.lists(ofEvent)
}

func (r *Replay) lists(mark int64) bool {
	_, found := slices.BinarySearch(r.unhandled, mark)
	return found
}

// ReadReplay returns that of a round.
func (es Entities) ReadReplay(ctx context.Context, round int64) (r Replay, err error) {
	if round == 0 {
		return r, nil
	}
	if r.Stretches, err = es.ReadStretches(ctx, round); err != nil {
		return r, err
	}
	r.unhandled, err = collect(ctx, es, "SELECT 2 * hash + compensated FROM inorder_unhandled"+ofMachine+"AND round = $2 ORDER BY hash",
		func(row Row) (mark int64, err error) {
			err = row.Scan(&mark)
			return mark, err
		}, round)
	return r, err
}
