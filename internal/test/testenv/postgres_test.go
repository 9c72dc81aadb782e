package testenv

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

func TestMain(m *testing.M) { Main(m) }

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	Check(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func wantRows(t *testing.T, url string, want int) {
	t.Helper()
	var got int
	Check(t, connect(t, url).QueryRow(t.Context(), "SELECT count(*) FROM t").Scan(&got))
	if got != want {
		t.Fatalf("%d rows, want %d", got, want)
	}
}

func wantNoAnswer(t *testing.T, conn *pgx.Conn) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := conn.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("ping: %v, want a timeout", err)
	}
}

func TestPostgresSurvivesFaultsAndIsRestored(t *testing.T) {
	pg := NewPostgres(t)
	Check(t, execSQL(t.Context(), pg.URL, "CREATE TABLE t AS SELECT 1"))
	snapshot, err := pg.Snapshot()
	Check(t, err)
	Check(t, execSQL(t.Context(), pg.URL, "INSERT INTO t VALUES (2)"))

	if runtime.GOOS != "windows" {
		conn := connect(t, pg.URL)
		Check(t, pg.Freeze())
		wantNoAnswer(t, conn)
		Check(t, pg.Thaw())
	}
	for _, end := range []func() error{pg.Kill, pg.Stop} {
		wantRows(t, pg.URL, 2)
		Check(t, end())
		if execSQL(t.Context(), pg.URL, "SELECT 1") == nil {
			t.Fatal("the server still answers")
		}
		Check(t, pg.Start())
	}
	Check(t, pg.Restore(snapshot))
	wantRows(t, pg.URL, 1)
}

func TestPgBouncerLeadsToTheDatabase(t *testing.T) {
	url := PostgresURL(t)
	Check(t, execSQL(t.Context(), NewPgBouncer(t, url).URL, "CREATE TABLE t AS SELECT 1"))
	wantRows(t, url, 1)
}

func TestProxyFaults(t *testing.T) {
	direct := PostgresURL(t)
	proxy, url := ProxyURL(t, direct)
	Check(t, execSQL(t.Context(), url, "CREATE TABLE t (n int)"))

	dropped := proxy.DropReply("INSERT")
	if execSQL(t.Context(), url, "INSERT INTO t VALUES (1)") == nil {
		t.Fatal("the reply arrived")
	}
	<-dropped
	wantRows(t, url, 1)

	conn := connect(t, url)
	proxy.Cut()
	if conn.Ping(t.Context()) == nil {
		t.Fatal("the connection survived Cut")
	}

	conn = connect(t, url)
	proxy.Stall()
	wantNoAnswer(t, conn)
	proxy.Refuse()
	if execSQL(t.Context(), url, "SELECT 1") == nil {
		t.Fatal("connected despite Refuse")
	}
	proxy.Resume()
	wantRows(t, url, 1)
}

func TestFailoverLosesWhatTheStandbyLacks(t *testing.T) {
	t.Parallel()
	pair := NewPostgresPair(t, "fsync=off")
	Check(t, execSQL(t.Context(), pair.URL, "CREATE TABLE t AS SELECT 1"))
	Check(t, pair.AwaitStandby())
	pair.Replication.Stall()
	Check(t, execSQL(t.Context(), pair.URL, "INSERT INTO t VALUES (2)"))
	wantRows(t, pair.URL, 2)
	Check(t, pair.Failover())
	wantRows(t, pair.URL, 1)

	Check(t, pair.AddStandby())
	Check(t, execSQL(t.Context(), pair.URL, "INSERT INTO t VALUES (3), (4)"))
	Check(t, pair.AwaitStandby())
	Check(t, pair.Failover())
	wantRows(t, pair.URL, 3)
}
