package store

import (
	"bytes"
	"context"
)

// Holdings counts a machine's rows, or those under one of its keys.
type Holdings struct{ Entities, Parked, Rejected, Malformed, Violations, Repairs, Skips int64 }

// Holdings counts under a key, or with "" all.
func (es Entities) Holdings(ctx context.Context, key string) (h Holdings, err error) {
	filter, args := ofMachine, []any{es.Machine.Name}
	if key != "" {
		filter, args = filter+ofKey, append(args, []byte(key))
	}
	for table, n := range map[string]*int64{"inorder_entities": &h.Entities, "inorder_parked": &h.Parked, "inorder_rejected": &h.Rejected,
		"inorder_malformed": &h.Malformed, "inorder_violations": &h.Violations, "inorder_repairs": &h.Repairs, "inorder_skips": &h.Skips} {
		if _, err := QueryRow(ctx, es, "SELECT count(*) FROM "+table+filter, args, n); err != nil {
			return h, err
		}
	}
	return h, nil
}

// Traces is where a key is in a store, beyond one machine's rows under it.
type Traces struct {
	// Machines are the others that have an entity or a malformed record with it.
	Machines []string
	// Unpublished counts the outbox's messages with it, and Keyless the machine's malformed
	// records whose keys could not be read, and that have its bytes somewhere.
	Unpublished, Keyless int64
}

// Traces looks for a key.
func (es Entities) Traces(ctx context.Context, key string) (t Traces, err error) {
	raw := []byte(key)
	const elsewhere = " WHERE machine <> $1 AND key = $2 "
	if t.Machines, err = collect(ctx, es, "SELECT machine FROM inorder_entities"+elsewhere+"UNION SELECT machine FROM inorder_malformed"+elsewhere+"ORDER BY 1",
		scanName, raw); err != nil {
		return t, err
	}
	if _, err := QueryRow(ctx, es, "SELECT count(*) FROM inorder_outbox WHERE key = $1", []any{raw}, &t.Unpublished); err != nil {
		return t, err
	}
	err = es.Malformed(ctx, Scope{Limit: maxKeyless, Bodies: true}, func(k Kept) error {
		if r := &k.Body.Record; bytes.Contains(r.Value, raw) || bytes.Contains(r.Key, raw) {
			t.Keyless++
		}
		return nil
	})
	return t, err
}

// maxKeyless is how many of the latest records without a key are searched.
const maxKeyless = 1 << 20

func scanName(r Row) (name string, err error) {
	err = r.Scan(&name)
	return name, err
}

// Machines returns the names of all that the store has anything of.
func Machines(ctx context.Context, c Conn) (names []string, err error) {
	err = c.Query(ctx, "SELECT machine FROM inorder_bindings UNION SELECT DISTINCT machine FROM inorder_entities ORDER BY 1", nil, scanning(scanName, Into(&names)))
	return names, err
}

// Group returns the one that consumes the machine, or "".
func (es Entities) Group(ctx context.Context) (group string, err error) {
	_, err = QueryRow(ctx, es, "SELECT group_name FROM inorder_bindings"+ofMachine, []any{es.Machine.Name}, &group)
	return group, err
}

// LatestRebuild returns the latest request for one, or the zero Repair.
func (es Entities) LatestRebuild(ctx context.Context) (latest Repair, err error) {
	err = each(ctx, es, selectRepairs+ofMachine+ofKey+"AND action = $3 ORDER BY id DESC LIMIT 1", scanRepair,
		func(r Repair) error { latest = r; return nil }, []byte{}, Rebuild)
	return latest, err
}

// PendingChore returns the request for one that is not done yet, or nil.
func (es Entities) PendingChore(ctx context.Context, action, key string) (*Repair, error) {
	found, err := collect(ctx, es, selectRepairs+ofMachine+ofKey+"AND action = $3 AND pending = 1", scanRepair, []byte(key), action)
	if len(found) == 0 {
		return nil, err
	}
	return &found[0], err
}
