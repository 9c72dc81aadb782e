package pgstore

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

// reach is how far a handler's SQL acts, apart from the rows that it writes.
// Postgres can neither list the settings that were changed nor undo them short
// of a rollback, so SQL that reaches beyond itself is kept from other events.
type reach int

const (
	reachesItself      reach = iota
	reachesTransaction       // its event gets a transaction of its own
	reachesSession           // and the connection is closed afterwards
	endsTransaction          // it is refused
)

var errEndsTransaction = errors.New("a handler's statement would begin or end a transaction, which only the consumer may do")

// setters are the database's functions that change settings, and the tables
// whose triggers do, by name.
type setters map[string]reach

// reachOf reads a statement or a script.
func (s setters) reachOf(sql string) (r reach) {
	ts := tokens(sql)
	for i := range ts {
		if i == 0 || begins(ts[i-1:], ";") {
			r = max(r, s.reachOfCommand(ts[i:]))
		}
		r = max(r, s.reachOfName(ts[i:]))
	}
	return r
}

// reachOfCommand judges the statement that the tokens begin with.
func (s setters) reachOfCommand(ts []token) reach {
	switch ts[0].text {
	case "begin", "start", "commit", "abort", "rollback":
		if begins(ts, "rollback", "to") {
			return reachesTransaction
		}
		return endsTransaction
	case "end": // which also closes the body of a function
		if len(ts) > 1 && !begins(ts[1:], ";") {
			return endsTransaction
		}
		return reachesTransaction
	case "savepoint", "release", "declare", "close":
		return reachesTransaction
	case "discard", "prepare", "deallocate", "listen", "unlisten", "load":
		return reachesSession
	case "do":
		r := reachesItself
		for _, t := range ts[:min(len(ts), 4)] { // DO LANGUAGE name body
			if t.isString {
				r = max(r, s.reachOfBody(t.text))
			}
		}
		return r
	}
	return reachOfSetting(ts)
}

// reachOfBody reads the source of a function.
func (s setters) reachOfBody(source string) (r reach) {
	ts := tokens(source)
	for i, t := range ts {
		before := ";"
		if i > 0 {
			before = ts[i-1].text
		}
		switch before {
		case ";", "begin", "then", "else", "loop":
			r = max(r, reachOfSetting(ts[i:]))
		case "execute", "(":
			if t.isString && (before == "execute" || i > 1 && begins(ts[i-2:], "format")) {
				r = max(r, s.reachOfBody(t.text))
			}
		}
		r = max(r, s.reachOfName(ts[i:]))
	}
	return r
}

func reachOfSetting(ts []token) reach {
	switch {
	case begins(ts, "set", "local"), begins(ts, "set", "constraints"), begins(ts, "set", "transaction"),
		begins(ts, "create", "temp"), begins(ts, "create", "temporary"):
		return reachesTransaction
	case begins(ts, "set"), begins(ts, "reset"):
		return reachesSession
	}
	return reachesItself
}

// reachOfName judges the function or table that the tokens may begin with.
func (s setters) reachOfName(ts []token) reach {
	if ts[0].isString {
		return reachesItself
	}
	if !begins(ts, "set_config", "(") {
		return s[ts[0].text]
	}
	for i, depth := 1, 0; i < len(ts); i++ {
		if begins(ts[i:], "(") {
			depth++
		} else if begins(ts[i:], ")") {
			if depth--; depth == 0 && ts[i-1].text == "true" && begins(ts[i-2:], ",") {
				return reachesTransaction
			} else if depth == 0 {
				break
			}
		}
	}
	return reachesSession
}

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
}

// currentSetters must be called outside a transaction.
func (d *driver) currentSetters(ctx context.Context, conn *pgx.Conn) (setters, error) {
	var known knownSetters
	if last := d.setters.Load(); last != nil {
		known = *last
	}
	if time.Since(known.checkedAt) < settersRecheck {
		return known.setters, nil
	}
	next := knownSetters{setters: known.setters, checkedAt: time.Now()}
	err := conn.QueryRow(ctx, routinesVersionSQL).Scan(&next.version)
	if err == nil && next.version != known.version {
		next.setters, err = findSetters(ctx, conn)
	}
	if err != nil && sqlState(err) != codeForbidden { // a catalog that is hidden has none
		return nil, err
	}
	d.setters.Store(&next)
	return next.setters, nil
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
