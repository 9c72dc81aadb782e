package store

import (
	"context"
	"encoding/hex"
	"errors"
	"maps"
	"strings"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// Difference is an entity that stands differently in two stores.
type Difference struct {
	Ref
	Here, There Side
}

// IsNone reports whether its sides are alike.
func (d *Difference) IsNone() bool {
	here, there := &d.Here, &d.There
	return here.State == there.State && here.Seq == there.Seq && here.Parked == there.Parked && len(here.Sources)+len(there.Sources) == 0
}

// Side is an entity in one of two stores. Its State is empty if that store lacks it.
type Side struct {
	State  string
	Seq    sequence.Number
	Parked int64
	// Sources has the last numbers of the named sources that are not at the same in the other store.
	Sources map[string]sequence.Number
}

// SQL cannot read a source's number, so this also selects every entity that has sources.
const selectDifferences = `
	SELECT key, machine,
		coalesce(h.state, ''), coalesce(h.seq, -1), coalesce(hw.parked, 0), h.sources,
		(SELECT coalesce(group_concat(hex(source) || ':' || hex(packed), ' '), '') FROM main.inorder_sources s WHERE s.key = h.key AND s.machine = h.machine),
		coalesce(t.state, ''), coalesce(t.seq, -1), coalesce(tw.parked, 0), t.sources,
		(SELECT coalesce(group_concat(hex(source) || ':' || hex(packed), ' '), '') FROM other.inorder_sources s WHERE s.key = t.key AND s.machine = t.machine)
	FROM main.inorder_entities h FULL JOIN other.inorder_entities t USING (key, machine)
		LEFT JOIN (SELECT key, machine, sum(parked) AS parked FROM main.inorder_waits GROUP BY key, machine) hw USING (key, machine)
		LEFT JOIN (SELECT key, machine, sum(parked) AS parked FROM other.inorder_waits GROUP BY key, machine) tw USING (key, machine)
	WHERE (h.state, h.seq, hw.parked) IS NOT (t.state, t.seq, tw.parked) OR coalesce(h.sources, t.sources) IS NOT NULL`

// Differences compares all machines' entities with those in another SQLite file, which
// stays attached. It needs a SQLite store with one connection.
func Differences(ctx context.Context, c Conn, path string, fn func(Difference) error) error {
	if _, err := c.Exec(ctx, "ATTACH $1 AS other", path); err != nil {
		return err
	}
	return c.Query(ctx, selectDifferences, nil, func(r Row) (err error) {
		var d Difference
		var inRow [2][]byte
		var apart [2]string
		here, there := &d.Here, &d.There
		if d.Key, err = scanKey(r, &d.Machine, &here.State, (*int64)(&here.Seq), &here.Parked, &inRow[0], &apart[0],
			&there.State, (*int64)(&there.Seq), &there.Parked, &inRow[1], &apart[1]); err != nil {
			return err
		}
		if err := errors.Join(here.readSources(inRow[0], apart[0]), there.readSources(inRow[1], apart[1])); err != nil {
			return damage(d.Key, err)
		}
		for name, n := range here.Sources {
			if other, found := there.Sources[name]; found && other == n {
				delete(here.Sources, name)
				delete(there.Sources, name)
			}
		}
		if d.IsNone() {
			return nil
		}
		return fn(d)
	})
}

// readSources leaves out those that have consumed no number.
func (s *Side) readSources(inRow []byte, apart string) error {
	all := maps.Collect(entity.Sources(inRow).All())
	for pair := range strings.FieldsSeq(apart) {
		left, right, _ := strings.Cut(pair, ":")
		name, _ := hex.DecodeString(left) // the query has just encoded them
		packed, _ := hex.DecodeString(right)
		all[string(name)] = entity.Packed(packed)
	}
	s.Sources = make(map[string]sequence.Number, len(all))
	for name, packed := range all {
		n, _, err := packed.Unpack()
		if err != nil {
			return err
		}
		if n.Last != sequence.None {
			s.Sources[name] = n.Last
		}
	}
	return nil
}
