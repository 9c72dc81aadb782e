package mysqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/store"
)

// server is what the store needs to know of one.
type server struct {
	mysqltext.Flavor
	database string
	// isolation names the session's variable for it.
	isolation string
	// strict says that an INSERT of many rows refuses all that one of a single row does.
	strict bool
}

// identify reads what VERSION() returns, and refuses a server that is too old.
func identify(version string) (s server, err error) {
	var n [3]int
	_, _ = fmt.Sscanf(version, "%d.%d.%d", &n[0], &n[1], &n[2]) // what has no number is too old
	oldest := []int{8, 0, 22}
	if s.MariaDB, s.isolation = strings.Contains(version, "MariaDB"), "transaction_isolation"; s.MariaDB {
		if oldest = []int{10, 6, 0}; slices.Compare(n[:], []int{11, 1, 1}) < 0 {
			s.isolation = "tx_isolation"
		}
	}
	if slices.Compare(n[:], oldest) < 0 {
		return s, fmt.Errorf("inorder needs MySQL 8.0.22 or MariaDB 10.6, or later, and this server is %q", version)
	}
	return s, nil
}

func connect(ctx context.Context, db *sql.DB) (*driver, error) {
	if db == nil {
		return nil, errors.New("the *sql.DB is nil")
	}
	ctx, cancel := context.WithTimeout(ctx, 3*connectTimeout)
	defer cancel()
	var version string
	if err := db.QueryRowContext(ctx, "SELECT version()").Scan(&version); err != nil {
		return nil, fmt.Errorf("cannot reach the database: %w", err)
	}
	s, err := identify(version)
	if err != nil {
		return nil, err
	}
	var mode, isolation string
	var autocommit bool
	var packet int
	err = db.QueryRowContext(ctx, "SELECT coalesce(database(), ''), @@sql_mode, @@autocommit, @@max_allowed_packet, @@"+s.isolation).
		Scan(&s.database, &mode, &autocommit, &packet, &isolation)
	switch s.strict = strings.Contains(mode, "STRICT_"); {
	case err != nil:
		return nil, err
	case s.database == "":
		return nil, errors.New("the connection names no database")
	case !autocommit, isolation == "READ-UNCOMMITTED":
		return nil, errors.New("with autocommit off or READ UNCOMMITTED, the store would not read what is committed; give it a *sql.DB without them")
	case packet < smallestPacket:
		return nil, fmt.Errorf("max_allowed_packet is %d, and must be at least %d", packet, smallestPacket)
	}
	return newDriver(db, s), nil
}

// checkOwnTables finds those that were altered, or made by a server that put another engine in.
func (d *driver) checkOwnTables(ctx context.Context) error {
	var name, engine string
	err := d.db.QueryRowContext(ctx, "SELECT table_name, engine FROM information_schema.tables WHERE table_schema = database() "+
		"AND table_name IN ('"+strings.Join(mysqltext.Tables(), "', '")+"') AND engine <> 'InnoDB' LIMIT 1").Scan(&name, &engine)
	switch {
	case err == nil:
		return notInnoDB(name, engine)
	case errors.Is(err, sql.ErrNoRows):
		return nil
	}
	return err
}

// migrate writes nothing if the tables are there, and so needs no right to.
func (d *driver) migrate(ctx context.Context) error {
	version, err := store.SchemaVersion(ctx, d)
	if err != nil {
		return err
	}
	if version == 0 {
		for _, statement := range mysqltext.Schema() {
			if _, err := d.db.ExecContext(ctx, statement); err != nil {
				return fmt.Errorf("create the tables: %w", err)
			}
		}
	}
	return errors.Join(store.CheckSchema(ctx, d), d.checkOwnTables(ctx))
}
