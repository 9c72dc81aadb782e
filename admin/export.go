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
// key, and an entity's history in commit order; repairs come oldest first. An entity
// has a row in Entities for each of its sources, and its data is in the first. Export
// keeps one of the store's connections until w has taken the last row.
func (a *Admin) Export(ctx context.Context, table Table, w io.Writer) error {
	buffer := bufio.NewWriterSize(w, 64<<10)
	out := json.NewEncoder(buffer)
	out.SetEscapeHTML(false)
	all := store.Scope{Bodies: true}
	var err error
	switch table {
	case Entities:
		err = a.entities.Standings(ctx, all, a.encodeStandings(out))
	case History:
		err = a.entities.EachStep(ctx, func(key string, s entity.Step) error { return out.Encode(a.stepOf(key, s)) })
	case Parked:
		err = a.entities.Parked(ctx, all, encode(out, a.keptOf))
	case Rejected:
		if err = a.entities.Rejected(ctx, all, encode(out, a.keptOf)); err == nil {
			err = a.entities.Malformed(ctx, all, encode(out, a.keptOf))
		}
	case Violations:
		err = a.entities.Violations(ctx, all, encode(out, a.violationOf))
	case Repairs:
		err = a.entities.Repairs(ctx, all, encode(out, repairOf))
	default:
		err = fmt.Errorf("%w: there is no table %q; there are %q", ErrInvalid, table,
			[]Table{Entities, History, Parked, Rejected, Violations, Repairs})
	}
	if flushErr := buffer.Flush(); !errors.Is(err, flushErr) {
		err = errors.Join(err, flushErr)
	}
	return err
}

// standing is a row of Entities, as Import reads it back.
type standing struct {
	Entity
	Sourced
	Carried
	Position []byte `json:"position_base64,omitempty"`
}

// encodeStandings leaves out an unnamed source that says nothing, and gives its data to the next.
func (a *Admin) encodeStandings(out *json.Encoder) func(store.Standing) error {
	var data []byte
	return func(s store.Standing) error {
		if s.Source == "" {
			if data = s.Data; s.Sourced && s.Seq < 0 {
				return nil
			}
		}
		row := &standing{a.entityOf(s), sourced(s.Source), carried(data), []byte(s.Wide)}
		data = nil
		return out.Encode(row)
	}
}

func encode[From, To any](out *json.Encoder, to func(From) To) func(From) error {
	return func(row From) error { return out.Encode(new(to(row))) }
}
