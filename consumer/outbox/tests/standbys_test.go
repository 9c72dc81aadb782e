package outbox_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

const never = time.Hour

// asAdmin runs statements in a session of their own.
func asAdmin(t *testing.T, url string, statements ...string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	for _, sql := range statements {
		_, err := conn.Exec(t.Context(), sql)
		must(t, err)
	}
}

// ordinaryRole returns the store of a role that may only create its tables.
func ordinaryRole(t *testing.T, url string) callertest.DB {
	asAdmin(t, url, "CREATE ROLE service LOGIN", "GRANT CREATE ON DATABASE postgres TO service")
	return callertest.Postgres(t, strings.Replace(url, "postgres@", "service@", 1))
}

func awaitTrue(t *testing.T, url, sql string) {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	eventually(t, func() error {
		var holds bool
		must(t, conn.QueryRow(t.Context(), sql).Scan(&holds))
		return wantEqual(holds, true)
	})
}

// wantHeld appends a message, and gives the relay time to publish it too soon.
func wantHeld(t *testing.T, db callertest.DB, j *journal) {
	t.Helper()
	before := len(j.all())
	appendAll(t, db, "a", "k", tick)
	time.Sleep(500 * time.Millisecond)
	equal(t, len(j.all()), before)
}

func TestStandbyIsAwaitedUntilGivenUpAndAgainOnceBack(t *testing.T) {
	t.Parallel()
	pair := testenv.NewPostgresPair(t, "fsync=off")
	bouncer := testenv.NewPgBouncer(t, pair.URL)
	db := callertest.Postgres(t, bouncer.URL+"&default_query_exec_mode=cache_describe")
	var j journal
	var log logbook
	restart := func(stop func(), wait time.Duration) (*outbox.Relay, func()) {
		stop()
		return start(t, outbox.Config{Store: db.Store, Publisher: &j, Logger: log.logger(t), StandbyWait: wait})
	}
	relay, stop := restart(func() {}, never)
	appendAll(t, db, "a", "k", tick)
	awaitBacklog(t, relay, 0)

	// The primary no longer lists the standby, and this relay has never seen it.
	pair.Replication.Refuse()
	awaitTrue(t, pair.URL, "SELECT count(*) = 0 FROM pg_stat_replication")
	_, stop = restart(stop, never)
	wantHeld(t, db, &j)

	relay, stop = restart(stop, 200*time.Millisecond)
	awaitBacklog(t, relay, 0)
	log.await(t, "publishing without it")

	relay, _ = restart(stop, never)
	appendAll(t, db, "a", "k", tick)
	awaitBacklog(t, relay, 0)

	pair.Replication.Resume()
	log.await(t, "a standby has caught up")
	pair.Replication.Stall()
	wantHeld(t, db, &j)
	pair.Replication.Resume()
	awaitBacklog(t, relay, 0)
	equal(t, j.reached(t), map[string]int{"k": 4})
}

func TestOrdinaryRoleDelaysForAHiddenStandbyAndReadsASlot(t *testing.T) {
	t.Parallel()
	pair := testenv.NewPostgresPair(t, "fsync=off")
	db := ordinaryRole(t, pair.URL)
	var j journal
	var log logbook
	relay, stop := start(t, outbox.Config{Store: db.Store, Publisher: &j, Logger: log.logger(t), StandbyWait: 3 * time.Second})
	wantHeld(t, db, &j)
	log.await(t, "GRANT pg_read_all_stats")
	awaitBacklog(t, relay, 0)
	equal(t, log.has("publishing without it"), false)
	stop()

	asAdmin(t, pair.URL, "SELECT pg_create_physical_replication_slot('second')")
	asAdmin(t, pair.Standby().URL, "ALTER SYSTEM SET primary_slot_name = 'second'", "SELECT pg_reload_conf()")
	awaitTrue(t, pair.URL, "SELECT active FROM pg_replication_slots")
	var second logbook
	relay, _ = start(t, outbox.Config{Store: db.Store, Publisher: &j, Logger: second.logger(t), StandbyWait: never})
	appendAll(t, db, "a", "k", tick)
	awaitBacklog(t, relay, 0)
	pair.Replication.Refuse()
	wantHeld(t, db, &j)
	pair.Replication.Resume()
	awaitBacklog(t, relay, 0)
	equal(t, second.has("GRANT"), false)
}

func TestWhatCannotBePromotedIsNotAwaited(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, "fsync=off", "wal_level=logical")
	// A subscriber that streams and never confirms, another that is away, and a
	// slot that nothing has used.
	asAdmin(t, pg.URL, "SELECT pg_create_logical_replication_slot(name, 'test_decoding') FROM unnest('{busy,away}'::name[]) AS name",
		"SELECT pg_create_physical_replication_slot('unused')")
	for _, command := range []string{"START_REPLICATION SLOT busy LOGICAL 0/0", "IDENTIFY_SYSTEM"} {
		subscriber, err := pgconn.Connect(t.Context(), pg.URL+"&replication=database")
		must(t, err)
		defer subscriber.Conn().Close()
		subscriber.Frontend().Send(&pgproto3.Query{String: command})
		must(t, subscriber.Frontend().Flush())
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for program, args := range map[string][]string{"pg_receivewal": nil, "pg_basebackup": {"--max-rate=32k", "--checkpoint=fast"}} {
		path := filepath.Join(os.Getenv("INORDER_TEST_POSTGRES_BIN"), program) // they must be of the server's version
		if path == program {
			path = testenv.Program(t, program, "/usr/lib/postgresql/*/bin")
		}
		cmd := exec.CommandContext(ctx, path, append(args, "--dbname", pg.URL, "-D", t.TempDir())...)
		must(t, cmd.Start())
		t.Cleanup(func() { _ = pg.Kill(); _ = cmd.Wait() }) // the backup's child ends with its server
	}
	awaitTrue(t, pg.URL, "SELECT count(*) = 5 FROM pg_stat_replication")

	db := ordinaryRole(t, pg.URL)
	for _, db := range []callertest.DB{db, callertest.Postgres(t, pg.URL)} {
		var log logbook
		relay, stop := start(t, outbox.Config{Store: db.Store, Publisher: new(journal), Logger: log.logger(t), StandbyWait: never})
		appendAll(t, db, "a", "k", tick)
		awaitBacklog(t, relay, 0)
		stop()
		equal(t, log.has("standby"), false)
	}
}

// A commit that is not yet stored can be read, published, and lost in a crash.
func TestAppendIsDurableWhereCommitsAreNot(t *testing.T) {
	t.Parallel()
	pg := testenv.NewPostgres(t, "fsync=off", "wal_writer_delay=10s")
	callertest.Postgres(t, pg.URL)
	appendAll(t, callertest.Postgres(t, pg.URL+"&synchronous_commit=off"), "a", "k", tick)
	must(t, pg.Kill())
	must(t, pg.Start())
	relay, err := outbox.NewRelay(outbox.Config{Store: callertest.Postgres(t, pg.URL).Store, Publisher: new(journal)})
	must(t, err)
	awaitBacklog(t, relay, 1)
}
