package admin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
)

// Table names what [Admin.Export] writes.
type Table string

// The tables. Rejected includes malformed records, with the reason "malformed".
// Its rows and those of Parked have the whole [Record] under "record".
const (
	Entities   Table = "entities"
	History    Table = "history"
	Parked     Table = "parked"
	Rejected   Table = "rejected"
	Violations Table = "violations"
	Repairs    Table = "repairs"
)

// Export streams a table to w as JSON Lines, in constant memory. Rows come by
// key, and an entity's history in commit order; repairs come oldest first. It
// keeps one of the store's connections until w has taken the last row.
func (a *Admin) Export(ctx context.Context, table Table, w io.Writer) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	out := json.NewEncoder(buffer)
	out.SetEscapeHTML(false)
	var err error
	switch table {
	case Entities:
		err = a.query(ctx, selectEntities+"ORDER BY key", encode(out, scanEntity))
	case History:
		err = a.db.EachStep(ctx, func(key string, s entity.Step) error { return out.Encode(stepOf(key, s)) })
	case Parked:
		err = a.query(ctx, selectParked(withRecords)+"ORDER BY key, rank, arrival", encode(out, scanKept))
	case Rejected:
		if err = a.query(ctx, selectRejected(withRecords)+"ORDER BY key, at, arrival", encode(out, scanKept)); err == nil {
			err = a.query(ctx, selectMalformed+"ORDER BY at, digest", encode(out, scanKept))
		}
	case Violations:
		err = a.query(ctx, selectViolations+"ORDER BY key, at, seq, serial", encode(out, scanViolation))
	case Repairs:
		err = a.query(ctx, selectRepairs+"ORDER BY id", encode(out, scanRepair))
	default:
		err = fmt.Errorf("%w: there is no table %q; there are %q", ErrInvalid, table,
			[]Table{Entities, History, Parked, Rejected, Violations, Repairs})
	}
	if flushErr := buffer.Flush(); !errors.Is(err, flushErr) {
		err = errors.Join(err, flushErr)
	}
	return err
}

func encode[T any](out *json.Encoder, scan func(store.Row) (T, error)) func(store.Row) error {
	return func(r store.Row) error {
		row, err := scan(r)
		if err != nil {
			return err
		}
		return out.Encode(&row)
	}
}
