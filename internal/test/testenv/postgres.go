package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Postgres is a private PostgreSQL server.
type Postgres struct {
	*Process
	// Addr is its host and port.
	Addr string
	// URL leads to the database "postgres", as a superuser.
	URL      string
	bin      string
	settings []string
}

// StartPostgres starts a server with durability on. Settings are name=value.
// The programs come from INORDER_TEST_POSTGRES_BIN, PATH or Debian's place.
func StartPostgres(settings ...string) (*Postgres, error) {
	return startPostgres(settings, func(p *Process, bin string) error {
		return p.installData(filepath.Join(bin, "initdb"), "-U", "postgres", "--auth=trust", "--encoding=UTF8", "--locale=C", "-D", "data", "--no-sync")
	})
}

// startPostgres starts a server on the data directory that makeData leaves.
func startPostgres(settings []string, makeData func(p *Process, bin string) error) (*Postgres, error) {
	bin, err := postgresBin()
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	pg := &Postgres{Addr: Addr(port), URL: superuserURL(Addr(port)), bin: bin, settings: settings}
	args := []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "",
		"-c", "max_connections=300", "-c", "dynamic_shared_memory_type=mmap"}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	pg.Process, err = StartProcess(Spec{
		Name: "postgres", Path: filepath.Join(bin, "postgres"), Args: args,
		Unprivileged: true,
		StopSignal:   syscall.SIGINT, // SIGTERM would wait for the clients
		Setup:        func(p *Process) error { return makeData(p, bin) },
		Ready:        func(ctx context.Context) error { return execSQL(ctx, pg.URL, "SELECT 1") },
	})
	if err != nil {
		return nil, err
	}
	return pg, nil
}

func superuserURL(addr string) string {
	return "postgres://postgres@" + addr + "/postgres?sslmode=disable"
}

// NewPostgres is [StartPostgres] for a test.
func NewPostgres(tb testing.TB, settings ...string) *Postgres {
	tb.Helper()
	pg, err := StartPostgres(settings...)
	return Own(tb, pg, err)
}

func postgresBin() (string, error) {
	if dir := os.Getenv("INORDER_TEST_POSTGRES_BIN"); dir != "" {
		return filepath.Abs(dir)
	}
	initdb, err := LookPath("initdb", "/usr/lib/postgresql/*/bin")
	if err != nil {
		return "", fmt.Errorf("PostgreSQL is %w (INORDER_TEST_POSTGRES_BIN can name its programs)", ErrMissing)
	}
	initdb, err = filepath.EvalSymlinks(initdb)
	return filepath.Dir(initdb), err
}

// Snapshot backs the running server up, and returns a name for Restore.
func (pg *Postgres) Snapshot() (string, error) {
	name := UniqueName("snapshot")
	return name, pg.Run(filepath.Join(pg.bin, "pg_basebackup"),
		"--dbname", pg.URL, "--pgdata", name, "--checkpoint=fast", "--no-sync")
}

// Restore kills the server and starts it from a snapshot, which is used up.
func (pg *Postgres) Restore(snapshot string) error {
	from, data := filepath.Join(pg.Dir, snapshot), filepath.Join(pg.Dir, "data")
	if _, err := os.Stat(filepath.Join(from, "PG_VERSION")); err != nil {
		return fmt.Errorf("no snapshot %q: %w", snapshot, err)
	}
	if err := errors.Join(pg.Kill(), os.RemoveAll(data), os.Rename(from, data)); err != nil {
		return err
	}
	return pg.Start()
}

// CreateDatabase makes an empty database on the Postgres or MySQL server at a URL. It returns
// the database's URL and a function that drops it.
func CreateDatabase(server string) (database string, drop func() error, err error) {
	return createDatabase(server, "")
}

func createDatabase(server, options string) (database string, drop func() error, err error) {
	u, err := parseURL(server)
	if err != nil {
		return "", nil, err
	}
	exec, force := execSQL, " WITH (FORCE)"
	if IsMySQL(server) {
		exec, force = execMySQL, ""
	}
	run := func(sql string) error {
		ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
		defer cancel()
		return exec(ctx, server, sql)
	}
	name := UniqueName("inorder")
	if err := run("CREATE DATABASE " + name + options); err != nil {
		return "", nil, err
	}
	u.Path = "/" + name
	return u.String(), func() error { return run("DROP DATABASE " + name + force) }, nil
}

// parseURL keeps the URL, which may hold a password, out of its error.
func parseURL(s string) (*url.URL, error) {
	u, err := url.Parse(s)
	if err != nil || u.Host == "" {
		return nil, errors.New("a database must be given as postgres://USER@HOST:PORT/NAME")
	}
	return u, nil
}

func execSQL(ctx context.Context, database, sql string) error {
	conn, err := pgx.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}
