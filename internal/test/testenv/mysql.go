package testenv

import (
	"context"
	"database/sql"
	"path/filepath"
	"strconv"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver "mysql"
)

// MySQL is a private MariaDB server.
type MySQL struct {
	*Process
	// Addr is its host and port.
	Addr string
	// DSN leads to the empty database "test", with every privilege, in the
	// form of go-sql-driver/mysql.
	DSN string
}

// StartMySQL starts a server that does not sync its commits to disk.
func StartMySQL() (*MySQL, error) {
	server, err := LookPath("mariadbd")
	if err != nil {
		return nil, err
	}
	install, err := LookPath("mariadb-install-db")
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	m := &MySQL{Addr: Addr(port), DSN: "root@tcp(" + Addr(port) + ")/test"}
	const smallLog = "--innodb-log-file-size=8M"
	m.Process, err = StartProcess(Spec{
		// The shell makes the path absolute; MariaDB would look under its own home.
		Name: "mariadb", Path: "sh", Args: []string{"-c", `exec "$0" --no-defaults --datadir="$PWD/data" "$@"`, server,
			"--bind-address=127.0.0.1", "--port=" + strconv.Itoa(port), "--socket=mariadb.sock", "--tmpdir=.",
			"--innodb-flush-log-at-trx-commit=0", smallLog},
		Unprivileged: true,
		Setup: func(p *Process) error {
			return p.Run(install, "--no-defaults", "--datadir="+filepath.Join(p.Dir, "data"), "--tmpdir="+p.Dir,
				"--auth-root-authentication-method=normal", smallLog)
		},
		Ready: m.ping,
	})
	if err != nil {
		return nil, err
	}
	return m, nil
}

// NewMySQL is [StartMySQL] for a test.
func NewMySQL(tb testing.TB) *MySQL {
	tb.Helper()
	m, err := StartMySQL()
	return Own(tb, m, err)
}

func (m *MySQL) ping(ctx context.Context) error {
	db, err := sql.Open("mysql", m.DSN)
	if err != nil {
		return err
	}
	defer db.Close()
	return db.PingContext(ctx)
}
