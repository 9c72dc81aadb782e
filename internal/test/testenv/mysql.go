package testenv

import (
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer/mysqlstore"
)

// MySQL is a private MariaDB or MySQL server.
type MySQL struct {
	*Process
	// Addr is its host and port.
	Addr string
	// URL leads to the empty database "test", with every privilege. DSN is the
	// same in the form of go-sql-driver/mysql.
	URL, DSN string
}

// StartMySQL starts MariaDB, or the MySQL whose mysqld INORDER_TEST_MYSQLD names. Settings
// are name=value. Unless they say otherwise, it does not sync its commits to disk.
func StartMySQL(settings ...string) (*MySQL, error) {
	server, install, own, err := mysqlPrograms()
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	m := &MySQL{Addr: Addr(port), URL: "mysql://root@" + Addr(port) + "/test", DSN: "root@tcp(" + Addr(port) + ")/test"}
	// The shell makes the path absolute; the server would look under its own home.
	args := append([]string{"-c", `exec "$0" --no-defaults --datadir="$PWD/data" --tmpdir="$PWD" "$@"`, server, "--bind-address=127.0.0.1",
		"--port=" + strconv.Itoa(port), "--socket=server.sock", "--max-connections=500",
		"--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0", "--innodb-file-per-table=0"}, own...)
	for _, setting := range settings {
		args = append(args, "--"+setting)
	}
	m.Process, err = StartProcess(Spec{
		Name: "mysql", Path: "sh", Args: args, Unprivileged: true,
		Setup: func(p *Process) error {
			return p.installData(install[0], slices.Concat([]string{"--no-defaults", "--datadir=" + filepath.Join(p.Dir, "data"), "--tmpdir=" + p.Dir}, install[1:])...)
		},
		Ready: func(ctx context.Context) error {
			return execMySQL(ctx, "mysql://root@"+m.Addr+"/mysql", "CREATE DATABASE IF NOT EXISTS test")
		},
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// mysqlPrograms returns the server, the command that makes its files, and the arguments that only it takes.
func mysqlPrograms() (server string, install, args []string, err error) {
	if server = os.Getenv("INORDER_TEST_MYSQLD"); server != "" {
		server, err = exec.LookPath(server)
		return server, []string{server, "--initialize-insecure"}, []string{"--mysqlx=0"}, err
	}
	const smallLog = "--innodb-log-file-size=16M"
	server, err = LookPath("mariadbd")
	installer, installerErr := LookPath("mariadb-install-db")
	return server, []string{installer, "--auth-root-authentication-method=normal", smallLog}, []string{smallLog}, errors.Join(err, installerErr)
}

// NewMySQL is [StartMySQL] for a test.
func NewMySQL(tb testing.TB, settings ...string) *MySQL {
	tb.Helper()
	m, err := StartMySQL(settings...)
	return Own(tb, m, err)
}

// Snapshot copies the files of the server, which is frozen meanwhile, and returns a name for Restore.
func (m *MySQL) Snapshot() (string, error) {
	name := UniqueName("snapshot")
	if err := m.Freeze(); err != nil {
		return "", err
	}
	return name, errors.Join(m.Run("cp", "-a", "data", name), m.Thaw())
}

// Restore kills the server and starts it from a snapshot, which is used up.
func (m *MySQL) Restore(snapshot string) error {
	data := filepath.Join(m.Dir, "data")
	if err := errors.Join(m.Kill(), os.RemoveAll(data), os.Rename(filepath.Join(m.Dir, snapshot), data)); err != nil {
		return err
	}
	return m.Start()
}

var sharedMySQL = Shared(func() (*MySQL, error) {
	return StartMySQL("innodb-flush-log-at-trx-commit=0", "loose-debug-no-sync", "loose-innodb-flush-method=nosync", "skip-innodb-doublewrite")
})

// MySQLURL returns the URL of an empty database that lasts as long as the test. It is on
// the server that INORDER_TEST_MYSQL names by URL, or else on one that the package's tests share.
func MySQLURL(tb testing.TB) string {
	tb.Helper()
	server := os.Getenv("INORDER_TEST_MYSQL")
	isOurs := server == ""
	if isOurs {
		server = sharedMySQL(tb).URL
	}
	database, drop, err := CreateDatabase(server)
	Check(tb, err)
	tb.Cleanup(func() {
		if !isOurs { // ours goes as a whole
			Check(tb, drop())
		}
	})
	return database
}

// MySQLDB opens a pool that lasts as long as the test.
func MySQLDB(tb testing.TB, url string) *sql.DB {
	tb.Helper()
	db, err := mysqlstore.OpenDB(url)
	Check(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// MySQLStore migrates the database at url, and returns a store with a pool of its own.
func MySQLStore(tb testing.TB, url string) *mysqlstore.Store {
	tb.Helper()
	db := MySQLDB(tb, url)
	Check(tb, mysqlstore.Migrate(tb.Context(), db))
	s, err := mysqlstore.New(tb.Context(), db)
	Check(tb, err)
	return s
}

// IsMySQL tells its URLs from Postgres's.
func IsMySQL(url string) bool { return strings.HasPrefix(url, "mysql://") }

func execMySQL(ctx context.Context, url, statement string) error {
	db, err := mysqlstore.OpenDB(url)
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, statement)
	return err
}
