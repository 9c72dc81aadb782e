package store

import (
	"context"
	"math"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// One step of reading stored records again takes at most this many, and about this many bytes.
const rereadRecords, rereadBytes = 250, 4 << 20

// ParkedCursor is a place among all of a machine's parked events. The zero one is before the first.
type ParkedCursor struct {
	Key string
	entity.Spot
}

// Reread is how a stored record reads now, or nil if it is no event of that entity.
type Reread func(key string, stored *entity.Body) *entity.Event

var askParkedAt = newQuestion("source:bytea apart:text rank arrival inline", selectParked+"AND rank = @rank AND arrival = @arrival", scanParked)

// RereadParked has the next parked events after a cursor follow how their records read now.
// It returns the cursor after them, which at the end is the zero one.
func (es Entities) RereadParked(ctx context.Context, after ParkedCursor, read Reread, clock func() entity.Micros) (ParkedCursor, error) {
	var page []ParkedCursor
	var rows, size int64
	if err := es.query(ctx, `SELECT key, source, apart, rank, arrival, length(value) FROM inorder_parked`+ofMachine+
		`/*mysql: AND (key > $2 OR key = $2 AND (source > $3 OR source = $3 AND (apart > $4 OR apart = $4 AND rank >= $5))) */ `+ // which its index can serve
		"AND (key, machine, source, apart, rank, arrival) > ($2, $1, $3, $4, $5, $6) ORDER BY key, machine, source, apart, rank, arrival LIMIT $7",
		func(r Row) (err error) {
			var at ParkedCursor
			var source []byte
			var length int64
			if at.Key, err = scanKey(r, &source, &at.Line.Type, &at.Rank, &at.Arrival, &length); size < rereadBytes {
				at.Line.Source, size = string(source), size+length
				page = append(page, at)
			}
			rows++
			return err
		}, []byte(after.Key), []byte(after.Line.Source), after.Line.Type, after.Rank, after.Arrival, rereadRecords); err != nil || rows == 0 {
		return ParkedCursor{}, err
	}
	if err := es.reread(ctx, page, read, clock); err != nil {
		return after, err
	}
	if rows < rereadRecords && len(page) == int(rows) {
		return ParkedCursor{}, nil
	}
	return page[len(page)-1], nil
}

// reread decodes outside any transaction, and locks only the entities that have something to change.
func (es Entities) reread(ctx context.Context, page []ParkedCursor, read Reread, clock func() entity.Micros) error {
	snapshots, err := es.readParked(ctx, es, readRow, page)
	if err != nil {
		return err
	}
	differing := map[ParkedCursor]entity.Rereading{}
	eachParked(snapshots, func(s *entity.Snapshot, at ParkedCursor, w *entity.Waiter) {
		if w.Seq == entity.ByDeadline || w.Verdict == entity.Ignored { // it has no record
			return
		}
		if r := (entity.Rereading{Was: *w, Now: read(s.Key, w.Body)}); r.Now != nil && r.Differs() {
			differing[at] = r
		}
	})
	if len(differing) == 0 {
		return nil
	}
	page = slices.DeleteFunc(slices.Clone(page), func(at ParkedCursor) bool { return differing[at].Now == nil })
	return es.InTx(ctx, func(c Conn) error {
		snapshots, err := es.readParked(ctx, c, lockRow, page)
		if err != nil {
			return err
		}
		again := map[*entity.Snapshot][]entity.Rereading{}
		eachParked(snapshots, func(s *entity.Snapshot, at ParkedCursor, w *entity.Waiter) {
			if r := differing[at]; r.Was.Identity == w.Identity {
				again[s] = append(again[s], entity.Rereading{Was: *w, Now: r.Now})
			}
		})
		var changes amendments
		for _, s := range snapshots {
			if len(again[s]) > 0 {
				changes.add(s, s.Reread(again[s], clock()))
			}
		}
		return c.Run(ctx, Optimistic(changes)...)
	})
}

// readParked returns snapshots whose pages are those of the events that are still parked.
func (es Entities) readParked(ctx context.Context, c Conn, rows *Statement, page []ParkedCursor) ([]*entity.Snapshot, error) {
	keys := make([]string, len(page))
	for i, at := range page {
		keys[i] = at.Key
	}
	keys = slices.Compact(keys)
	snapshots := es.snapshots(keys)
	if err := c.Run(ctx, rowsOf(rows, snapshots)); err != nil {
		return nil, err
	}
	var qs questions
	for _, at := range page {
		i, _ := slices.BinarySearch(keys, at.Key)
		s := snapshots[i]
		qs.askOfLine(askParkedAt, s, s.OpenLine(at.Line)).Int(at.Rank, at.Arrival, math.MaxInt32)
		qs.askSources(s)
	}
	return snapshots, qs.answer(ctx, c)
}

func eachParked(snapshots []*entity.Snapshot, fn func(*entity.Snapshot, ParkedCursor, *entity.Waiter)) {
	for _, s := range snapshots {
		for _, l := range s.Lines {
			for i := range l.Page {
				fn(s, ParkedCursor{s.Key, entity.Spot{Line: l.ID, Slot: l.Page[i].Slot}}, &l.Page[i])
			}
		}
	}
}
