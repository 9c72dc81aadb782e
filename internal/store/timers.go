package store

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
)

// Lease is a consumer's claim on waiting entities. It only spares work from
// being done twice; safety never rests on it.
type Lease struct {
	Owner int64
	Ends  entity.Micros
}

var (
	claimDue     = claimRows("inorder_waits", "now", "wake_at > 0 AND wake_at <= @now ORDER BY wake_at", "key, source, apart")
	claimStamped = claimRows("inorder_waits", "stamps:text", "stamps > '' AND stamps = @stamps AND owner = 0", "key, source, apart")
	renewLease   = NewStatement(RefParams+"owner ends", "UPDATE inorder_waits AS t SET wake_at = @ends {FROM}"+ofTarget+"AND t.owner = @owner")

	// There are few distinct lists, however many waits there are, and this steps from one to the next.
	distinctStamps = NewStatement("machine:text", `SELECT stamps FROM (WITH RECURSIVE found (stamps) AS (SELECT /*pg: ''::text COLLATE "C" */ /*sqlite: '' */
		UNION ALL SELECT (SELECT min(w.stamps) FROM inorder_waits AS w WHERE w.machine = @machine AND w.stamps > found.stamps AND w.stamps > '')
		FROM found WHERE found.stamps IS NOT NULL) SELECT stamps FROM found) AS lists WHERE stamps > ''
		/*mysql instead: SELECT stamps FROM inorder_waits WHERE machine = @machine AND stamps > '' GROUP BY machine, stamps */`)
)

// claimRows declares a statement that is only run with one row of parameters.
func claimRows(table, param, filter, returning string) *Statement {
	return NewStatement("machine:text owner ends n "+param, `UPDATE `+table+` SET owner = @owner, wake_at = @ends
		WHERE /*pg: ctid = ANY (ARRAY(SELECT ctid */ /*sqlite: (rowid IN (SELECT rowid */
			FROM `+table+` WHERE machine = @machine AND `+filter+` LIMIT @n /*pg: FOR UPDATE SKIP LOCKED */))
		RETURNING `+returning)
}

// Claimed is a timer that was leased.
type Claimed struct {
	Key  string
	Line entity.LineID
}

// claim returns a set that lacks only the statement's own parameter.
func (es Entities) claim(stmt *Statement, l Lease, n int, into *[]Claimed) *Set {
	set := stmt.Set(1).Text(es.Machine.Name).Int(l.Owner, l.Ends, int64(n))
	set.Each = scanning(func(r Row) (c Claimed, err error) {
		var source []byte
		c.Key, err = scanKey(r, &source, &c.Line.Type)
		c.Line.Source = string(source)
		return c, err
	}, Into(into))
	return set
}

// ClaimWaits leases up to n lines whose timers are due at now, and up to n that only
// other definitions of the machine have made wait. It returns some also with an error.
func (es Entities) ClaimWaits(ctx context.Context, now entity.Micros, l Lease, n int) (keys []Claimed, err error) {
	claim := func(stmt *Statement) *Set { return es.claim(stmt, l, n, &keys) }
	var foreign []string
	lists := distinctStamps.Set(1).Text(es.Machine.Name)
	lists.Each = func(r Row) error {
		var stamps string
		err := r.Scan(&stamps)
		if !entity.Stamps(stamps).Has(es.Machine) {
			foreign = append(foreign, stamps)
		}
		return err
	}
	if err := es.Run(ctx, claim(claimDue).Int(now), lists); err != nil {
		return nil, err
	}
	for due := len(keys); len(foreign) > 0 && len(keys)-due < n; foreign = foreign[1:] {
		claimed := len(keys)
		if err := es.Run(ctx, claim(claimStamped).Text(foreign[0])); err != nil {
			return keys[:claimed], err
		}
	}
	return keys, nil
}

// RenewLeases extends the leases that l.Owner still has.
func RenewLeases(ctx context.Context, c Conn, refs []Ref, l Lease) error {
	waits, deadlines := renewLease.Set(len(refs)), renewDeadlines.Set(len(refs))
	for _, ref := range refs {
		waits.Ref(ref).Int(l.Owner, l.Ends)
		deadlines.Ref(ref).Int(l.Owner, l.Ends)
	}
	return c.Run(ctx, waits, deadlines)
}

// NextWake returns the first time after now at which a timer is due, or else never.
func NextWake(ctx context.Context, c Conn, now, never entity.Micros) (at entity.Micros, err error) {
	_, err = QueryRow(ctx, c, `SELECT coalesce(min(wake_at), $2)
		FROM (SELECT wake_at FROM inorder_waits UNION ALL SELECT wake_at FROM inorder_deadlines) AS timers WHERE wake_at > $1`, []any{now, never}, &at)
	return at, err
}
