package store

import (
	"context"
	"crypto/sha256"
	"fmt"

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
