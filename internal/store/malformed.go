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
	Ref
	Type, Cause string
	Seq         sequence.Number
	Body        *entity.Body
}

var insertMalformed = NewInsert("inorder_malformed",
	RefParams+"digest:bytea type:text cause:text seq at envelope:bytea value:bytea",
	"ON CONFLICT DO NOTHING RETURNING machine")

// KeepMalformed stores the records and counts, by machine, those that were not
// stored already.
func KeepMalformed(ctx context.Context, d Driver, records []BadRecord, at int64) (map[string]int, error) {
	set := insertMalformed.Set(len(records))
	for _, b := range records {
		r := &b.Body.Record
		digest := sha256.New()
		_, _ = fmt.Fprintf(digest, "%v %d %q ", r.Partition, r.Offset, r.Key) // a hash never fails
		digest.Write(r.Value)
		set.Ref(b.Ref).Text(string(digest.Sum(nil)[:16]), b.Type, Printable(b.Cause)).Int(int64(b.Seq), at).Body(b.Body)
	}
	kept := map[string]int{}
	set.Each = func(r Row) error {
		var machine string
		err := r.Scan(&machine)
		kept[machine]++
		return err
	}
	err := d.InTx(ctx, func(c Conn) error { return c.Run(ctx, set) })
	return kept, err
}

// LatestMalformed returns why the machine's latest malformed record is, or "".
func LatestMalformed(ctx context.Context, c Conn, machine string) (cause string, err error) {
	_, err = QueryRow(ctx, c, "SELECT cause FROM inorder_malformed"+ofMachine+"ORDER BY at DESC LIMIT 1", []any{machine}, &cause)
	return cause, err
}

// RetryMalformed is the action of a request to read all of a machine's malformed records again.
const RetryMalformed = "retry_malformed"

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
	whole := es.snapshots([]string{""})
	whole[0].SetRow(&entity.Row{})
	ids, pending, err = es.Request(ctx, RetryMalformed, reason, whole, now, dryRun)
	return records, ids, pending, err
}

// MalformedToRetry returns the id of a pending request, or 0, and its records in the order they came.
func (es Entities) MalformedToRetry(ctx context.Context) (id int64, refs []MalformedRef, err error) {
	if found, err := QueryRow(ctx, es, "SELECT id FROM inorder_repairs"+ofMachine+"AND key = $2 AND action = $3 AND pending = 1",
		[]any{es.Machine.Name, []byte{}, RetryMalformed}, &id); !found {
		return 0, nil, err
	}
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
	return id, refs, err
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
	set := deleteMalformed.Set(len(refs))
	for _, ref := range refs {
		set.Text(ref.digest, es.Machine.Name)
	}
	return es.Run(ctx, set)
}

// Finish records what came of a request.
func (es Entities) Finish(ctx context.Context, id int64, result string, now entity.Micros) error {
	return es.Run(ctx, finishRequest.Set(1).Int(id, now).Text(result))
}
