package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// BadRecord is a row of inorder_malformed. Its key, type and number are those
// that could be read, if any.
type BadRecord struct {
	Key, Type, Cause string
	Seq              sequence.Number
	Body             *entity.Body
}

var insertMalformed = NewInsert("inorder_malformed",
	RefParams+"digest:bytea type:text cause:text seq at envelope:bytea value:bytea",
	"ON CONFLICT DO NOTHING RETURNING machine")

// KeepMalformed stores records of the machine's, and counts those that were not stored
// already, and those that it leaves out because their keys are forgotten.
func (es Entities) KeepMalformed(ctx context.Context, records []BadRecord, at int64) (kept, forgotten int, err error) {
	err = es.InTx(ctx, func(c Conn) error {
		stored, gone, err := es.sortOutForgotten(ctx, c, records)
		if err != nil {
			return err
		}
		set := insertMalformed.Set(len(stored))
		for _, b := range stored {
			set.Text(b.Key, es.Machine.Name, b.digest(), b.Type, Printable(b.Cause)).Int(int64(b.Seq), at).Body(b.Body)
		}
		forgotten, set.Each = len(gone), func(Row) error { kept++; return nil }
		return c.Run(ctx, set)
	})
	if err != nil {
		return 0, 0, err
	}
	// No row is locked for them, so whoever forgot a key meanwhile may not have seen its records,
	// nor those that a process stored which then died.
	_, gone, err := es.sortOutForgotten(ctx, es, records)
	if err != nil || len(gone) == 0 {
		return kept, forgotten, err
	}
	refs := make([]MalformedRef, len(gone))
	for i, b := range gone {
		refs[i].digest = b.digest()
	}
	return kept, forgotten, es.Run(ctx, es.dropMalformed(refs)) // in whatever era
}

func (b BadRecord) digest() string {
	r := &b.Body.Record
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%v %d %q ", r.Partition, r.Offset, r.Key) // a hash never fails
	digest.Write(r.Value)
	return string(digest.Sum(nil)[:16])
}

func (es Entities) sortOutForgotten(ctx context.Context, c Conn, records []BadRecord) (left, gone []BadRecord, err error) {
	keys := make([]string, len(records))
	for i, b := range records {
		keys[i] = b.Key
	}
	snapshots, err := es.findForgotten(ctx, c, keys)
	for i, s := range snapshots {
		if s.Forgotten {
			gone = append(gone, records[i])
		} else {
			left = append(left, records[i])
		}
	}
	return left, gone, err
}

// LatestMalformed returns why the machine's latest malformed record is, or "".
func LatestMalformed(ctx context.Context, c Conn, machine string) (cause string, err error) {
	_, err = QueryRow(ctx, c, "SELECT cause FROM inorder_malformed"+ofMachine+"ORDER BY at DESC LIMIT 1", []any{machine}, &cause)
	return cause, err
}

// CutShort opens the cause of a malformed record that was not kept whole, and so is never read again.
const CutShort = "record: "

// MalformedRef names a malformed record.
type MalformedRef struct {
	digest           string
	at, offset, size int64
}

var (
	readMalformed   = NewStatement("digest:bytea machine:text i", "SELECT @i, envelope, value FROM inorder_malformed WHERE digest = @digest AND machine = @machine")
	deleteMalformed = NewStatement("digest:bytea machine:text",
		"DELETE FROM inorder_malformed AS t {USING} WHERE t.digest = /*pg: ANY (ARRAY[ */ @digest /*pg: ]) */ AND t.machine = @machine")
)

// RequestMalformed asks running consumers to read the malformed records again, and returns how
// many there are that can be. A dry run only counts.
func (es Entities) RequestMalformed(ctx context.Context, reason string, now entity.Micros, dryRun bool) (records int64, ids []int64, pending int64, err error) {
	if _, err := QueryRow(ctx, es, "SELECT count(*) FROM inorder_malformed"+ofMachine+"AND cause NOT LIKE $2", []any{es.Machine.Name, CutShort + "%"}, &records); err != nil || records == 0 {
		return 0, nil, 0, err
	}
	ids, pending, err = es.RequestChore(ctx, RetryMalformed, "", reason, now, dryRun)
	return records, ids, pending, err
}

// MalformedToRetry returns the records that can be read again, in the order they came.
func (es Entities) MalformedToRetry(ctx context.Context) (refs []MalformedRef, err error) {
	refs, err = collect(ctx, es, "SELECT digest, at, length(value), envelope FROM inorder_malformed"+ofMachine+"AND cause NOT LIKE $2",
		func(r Row) (ref MalformedRef, err error) {
			var envelope []byte
			if ref.digest, err = scanKey(r, &ref.at, &ref.size, &envelope); err != nil {
				return ref, err
			}
			body, err := ParseBody(envelope, nil)
			if err == nil {
				ref.offset = int64(body.Record.Offset)
			}
			return ref, err
		}, CutShort+"%")
	slices.SortFunc(refs, func(a, b MalformedRef) int {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.offset, b.offset), strings.Compare(a.digest, b.digest))
	})
	return refs, err
}

// ReadMalformed returns the first few of the records, with nil for one that is gone.
func (es Entities) ReadMalformed(ctx context.Context, refs []MalformedRef) ([]*entity.Body, error) {
	set := readMalformed.Set(0)
	for i, size := 0, int64(0); i < min(len(refs), rereadRecords) && size < rereadBytes; i++ {
		set.Text(refs[i].digest, es.Machine.Name).Int(int64(i))
		size += refs[i].size
	}
	bodies := make([]*entity.Body, set.Len())
	set.Each = func(r Row) (err error) {
		var i int64
		var envelope, value []byte
		if err = r.Scan(&i, &envelope, &value); err == nil {
			bodies[i], err = ParseBody(envelope, value)
		}
		return err
	}
	return bodies, es.Run(ctx, set)
}

// DropMalformed removes records that have had another outcome.
func (es Entities) DropMalformed(ctx context.Context, refs []MalformedRef) error {
	return es.InTx(ctx, func(c Conn) error { return c.Run(ctx, es.dropMalformed(refs)) }) // which the driver may fence
}

func (es Entities) dropMalformed(refs []MalformedRef) *Set {
	set := deleteMalformed.Set(len(refs))
	for _, ref := range refs {
		set.Text(ref.digest, es.Machine.Name)
	}
	return set
}
