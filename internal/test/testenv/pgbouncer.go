package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

// PgBouncer pools connections to one database, in transaction mode.
type PgBouncer struct {
	*Process
	// URL leads to the database through the pool. Before 1.21 PgBouncer cannot
	// carry named prepared statements; pgx then needs a parameter such as
	// "&default_query_exec_mode=cache_describe" added.
	URL string
}

// StartPgBouncer starts a pool in front of the database at a URL. Settings are
// name=value. Successive transactions go to different server connections where
// possible, so that reliance on session state shows.
func StartPgBouncer(database string, settings ...string) (*PgBouncer, error) {
	path, err := LookPath("pgbouncer")
	if err != nil {
		return nil, err
	}
	target, err := pgconn.ParseConfig(database)
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	u := url.URL{Scheme: "postgres", User: url.User(target.User), Host: Addr(port),
		Path: "/" + target.Database, RawQuery: "sslmode=disable"}
	b := &PgBouncer{URL: u.String()}
	b.Process, err = StartProcess(Spec{
		Name: "pgbouncer", Path: path, Args: []string{"pgbouncer.ini"},
		Unprivileged: true,
		Setup: func(p *Process) error {
			return errors.Join(
				p.WriteFile("pgbouncer.ini", pgBouncerConfig(target, port, settings)),
				p.WriteFile("users.txt", quote(target.User)+" "+quote(target.Password)+"\n"))
		},
		Ready: func(ctx context.Context) error { return execSQL(ctx, b.URL, "SELECT 1") },
	})
	if err != nil {
		return nil, err
	}
	return b, nil
}

// NewPgBouncer is [StartPgBouncer] for a test.
func NewPgBouncer(tb testing.TB, database string, settings ...string) *PgBouncer {
	tb.Helper()
	b, err := StartPgBouncer(database, settings...)
	return Own(tb, b, err)
}

func quote(s string) string { return `"` + strings.ReplaceAll(s, `"`, `""`) + `"` }

func pgBouncerConfig(target *pgconn.Config, port int, settings []string) string {
	return fmt.Sprintf(`[databases]
* = host=%s port=%d
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = trust
auth_file = users.txt
pool_mode = transaction
server_round_robin = 1
max_client_conn = 300
log_connections = 0
log_disconnections = 0
%s
`, target.Host, target.Port, port, strings.Join(settings, "\n"))
}
