package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/store"
)

const (
	// poolSize leaves a consumer room beside the console and the gauges.
	// Connections are opened only as they are needed.
	poolSize       = 8
	connectTimeout = 5 * time.Second
)

// absence is what to do about a SQLite store that does not exist yet.
type absence bool

const (
	create absence = true
	refuse absence = false
)

// location is a store's address: one field is set.
type location struct{ sqlite, postgres, mysql string }

func (a *app) locate(file *config.File) (location, error) {
	path, isSQLite := strings.CutPrefix(file.Store, "sqlite:")
	isMySQL := strings.HasPrefix(file.Store, "mysql://")
	switch {
	case file.Store == "":
		return location{}, fmt.Errorf("%s names no store; add one, or give --store", a.Config)
	case strings.HasPrefix(file.Store, "postgres://"), strings.HasPrefix(file.Store, "postgresql://"):
		return location{postgres: file.Store}, nil
	case !isMySQL && (!isSQLite || path == ""):
		return location{}, usagef("--store: want a postgres:// or mysql:// URL, or sqlite:PATH")
	case a.Schema != "":
		return location{}, usagef("--schema is for Postgres, and not for MySQL or SQLite")
	case isMySQL:
		return location{mysql: file.Store}, nil
	}
	return location{sqlite: strings.TrimPrefix(path, "//")}, nil
}

// openStore opens the file's store until the command ends.
func (a *app) openStore(ctx context.Context, file *config.File, ifAbsent absence) (consumer.Store, error) {
	at, err := a.locate(file)
	if err != nil {
		return nil, err
	}
	if at.sqlite != "" {
		return a.openSQLite(ctx, at.sqlite, ifAbsent)
	}
	if at.mysql != "" {
		db, err := a.openMySQL(at.mysql)
		if err != nil {
			return nil, err
		}
		return mysqlstore.New(ctx, db)
	}
	pool, err := a.openPool(ctx, at.postgres)
	if err != nil {
		return nil, err
	}
	return pgstore.New(ctx, pool, pgstore.Schema(a.Schema))
}

func (a *app) openSQLite(ctx context.Context, path string, ifAbsent absence) (*sqlitestore.Store, error) {
	if ifAbsent == refuse {
		if err := findSQLite(ctx, path); err != nil {
			return nil, err
		}
	}
	ctx, stop := a.watchUpgrade(ctx)
	defer stop()
	s, err := sqlitestore.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	a.later(s.Close)
	return s, nil
}

// findSQLite checks, changing nothing, that path is a store and no other file.
func findSQLite(ctx context.Context, path string) error {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no store at %s; `inorder migrate` creates one", path)
	}
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(path)}).EscapedPath()+"?_pragma=busy_timeout(5000)")
	if err != nil {
		return err
	}
	defer db.Close()
	err = db.QueryRowContext(ctx, "SELECT 1 FROM sqlite_schema WHERE name = 'inorder_migrations'").Scan(new(int))
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("%s has none of inorder's tables; `inorder migrate` creates them", path)
	} else if e, ok := errors.AsType[*sqlite.Error](err); ok && e.Code() == sqlite3.SQLITE_BUSY {
		return fmt.Errorf("open %s: %w", path, store.ErrLocked)
	} else if err != nil {
		return fmt.Errorf("open %s: %w", path, err)
	}
	return nil
}

// throwawayStore opens a store that goes when the command ends. It is a file,
// so that memory does not grow with the input, but need not survive a crash.
func (a *app) throwawayStore(ctx context.Context) (*sqlitestore.Store, error) {
	file, err := a.tempFile("*.db")
	if err == nil {
		err = file.Close()
	}
	if err != nil {
		return nil, err
	}
	s, err := a.openSQLite(ctx, file.Name(), create)
	if err != nil {
		return nil, err
	}
	s.DB().SetMaxOpenConns(1) // the settings belong to a connection
	_, err = s.DB().Exec("PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = MEMORY")
	return s, err
}

func (a *app) openMySQL(address string) (*sql.DB, error) {
	db, err := mysqlstore.OpenDB(address)
	if err == nil {
		a.later(db.Close)
	}
	return db, err
}

func (a *app) openPool(ctx context.Context, address string) (*pgxpool.Pool, error) {
	cfg, err := poolConfig(address)
	if err != nil {
		return nil, err
	}
	pool, err := pgxpool.NewWithConfig(ctx, cfg)
	if err != nil {
		return nil, err
	}
	a.later(func() error { pool.Close(); return nil })
	return pool, nil
}

var errBadURL = errors.New("the store's URL is not valid (it is not shown, since it may hold a password); " +
	"want postgres://USER:PASSWORD@HOST:PORT/DATABASE?SETTINGS, with any @ / ? # % or space in a part percent-encoded")

// poolConfig quotes nothing of a URL in which a password could be mistaken for
// a host, a database or a setting, since later errors name those.
func poolConfig(address string) (*pgxpool.Config, error) {
	_, rest, _ := strings.Cut(address, "://")
	if at := strings.LastIndexByte(rest, '@'); at >= 0 && strings.ContainsAny(rest[:at], "@/?#") {
		return nil, errBadURL
	}
	cfg, err := pgxpool.ParseConfig(address)
	if err != nil {
		_, syntaxErr := url.Parse(address)
		if cause := errors.Unwrap(err); cause != nil && syntaxErr == nil && !strings.Contains(address, "password") {
			return nil, fmt.Errorf("the store's URL: %w", cause)
		}
		return nil, errBadURL
	}
	if !strings.Contains(address, "pool_max_conns=") {
		cfg.MaxConns = poolSize
	}
	if cfg.ConnConfig.ConnectTimeout == 0 {
		cfg.ConnConfig.ConnectTimeout = connectTimeout
	}
	if params := cfg.ConnConfig.RuntimeParams; params["application_name"] == "" {
		params["application_name"] = "inorder"
	}
	return cfg, nil
}
