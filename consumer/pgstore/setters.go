package pgstore

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	// settersRecheck is how long it takes to notice a change to functions or tables.
	settersRecheck = time.Second

	// Objects that users made have an oid of 16384 or more.
	routinesVersionSQL = `SELECT concat(count(*), ' ', sum(xmin::text::bigint)) FROM (SELECT xmin FROM pg_proc WHERE oid >= 16384
		UNION ALL SELECT xmin FROM pg_trigger WHERE NOT tgisinternal UNION ALL SELECT xmin FROM (` + partsSQL + `) AS parts
		UNION ALL SELECT xmin FROM pg_inherits) AS made`
	// The expressions that belong to tables and views. Printing them would wait for locks.
	partsSQL = `SELECT xmin, tableoid, oid, adrelid AS owner, adbin AS tree FROM pg_attrdef
		UNION ALL SELECT xmin, tableoid, oid, conrelid, conbin FROM pg_constraint WHERE oid >= 16384
		UNION ALL SELECT xmin, tableoid, oid, ev_class, ev_action FROM pg_rewrite WHERE oid >= 16384`
	// Each row is a routine with its source, or a table or view with something that using it may run.
	routinesSQL = `SELECT lower(proname), CASE prosrc WHEN '' THEN pg_get_functiondef(oid) ELSE prosrc END
		FROM pg_proc WHERE oid >= 16384 AND prokind IN ('f', 'p')
		UNION ALL SELECT DISTINCT lower(relname), runs FROM pg_class c JOIN (
			SELECT tgrelid AS owner, tgfoid::regproc::text AS runs FROM pg_trigger WHERE NOT tgisinternal
			UNION ALL SELECT inhparent, inhrelid::regclass::text FROM pg_inherits
			UNION ALL SELECT confrelid, conrelid::regclass::text FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd')
			UNION ALL SELECT owner, 'set_config()' FROM (` + partsSQL + `) AS parts
				WHERE strpos(tree::text, ':funcid ' || 'pg_catalog.set_config'::regproc::oid || ' ') > 0
			UNION ALL SELECT owner, CASE refclassid WHEN 'pg_proc'::regclass THEN refobjid::regproc::text ELSE refobjid::regclass::text END
				FROM (` + partsSQL + `) AS parts JOIN pg_depend ON classid = parts.tableoid AND objid = parts.oid
				WHERE refclassid = 'pg_proc'::regclass OR refclassid = 'pg_class'::regclass AND classid = 'pg_rewrite'::regclass
		) AS reached ON c.oid = reached.owner`
)

// knownSetters are the setters of one version of the catalog.
type knownSetters struct {
	setters
	version   string
	checkedAt time.Time

	// reaches has the first few statements that were judged since then.
	reaches sync.Map
	judged  atomic.Int64
}

func (k *knownSetters) reachOf(sql string) reach {
	if r, ok := k.reaches.Load(sql); ok {
		return r.(reach)
	}
	r := k.setters.reachOf(sql)
	if k.judged.Add(1) <= maxRemembered {
		k.reaches.Store(sql, r)
	}
	return r
}

// currentSetters must be called outside a transaction.
func (d *driver) currentSetters(ctx context.Context, conn *pgx.Conn) (*knownSetters, error) {
	known := cmp.Or(d.setters.Load(), &knownSetters{})
	if time.Since(known.checkedAt) < settersRecheck {
		return known, nil
	}
	next := &knownSetters{setters: known.setters, checkedAt: time.Now()}
	err := conn.QueryRow(ctx, routinesVersionSQL).Scan(&next.version)
	if err == nil && next.version != known.version {
		next.setters, err = findSetters(ctx, conn)
	}
	if err != nil && sqlState(err) != codeForbidden { // a catalog that is hidden has none
		return nil, err
	}
	d.setters.Store(next)
	return next, nil
}

func findSetters(ctx context.Context, conn *pgx.Conn) (setters, error) {
	rows, _ := conn.Query(ctx, routinesSQL) // rows carries the error
	routines, err := pgx.CollectRows(rows, pgx.RowToStructByPos[struct{ Name, Source string }])
	found := setters{}
	for grew := true; grew; { // until the callers of setters are setters too
		grew = false
		for _, routine := range routines {
			if r := found.reachOfBody(routine.Source); r > found[routine.Name] {
				found[routine.Name], grew = r, true
			}
		}
	}
	return found, err
}
