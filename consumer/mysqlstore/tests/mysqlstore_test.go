package mysqlstore_test

import (
	"database/sql"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/internal/outgoing"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var check = testenv.Check

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func column(t *testing.T, db *sql.DB, query string) (all []string) {
	t.Helper()
	var text string
	check(t, testenv.EachRow(t.Context(), db, query, []any{&text}, func() error { all = append(all, text); return nil }))
	slices.Sort(all)
	return all
}

func TestTablesAreThoseOfTheOtherStores(t *testing.T) {
	ours := column(t, testenv.MySQLStore(t, testenv.MySQLURL(t)).DB(), `
		SELECT concat_ws(' ', table_name, column_name, if(data_type = 'bigint', 'number', 'bytes'), is_nullable)
		FROM information_schema.columns WHERE table_schema = database() UNION ALL
		SELECT concat_ws(' ', table_name, 'key', seq_in_index, column_name)
		FROM information_schema.statistics WHERE table_schema = database() AND index_name = 'PRIMARY'`)
	theirs := column(t, admintest.SQLite(t).DB(), `WITH c AS (SELECT s.name AS of, c.* FROM sqlite_schema s, pragma_table_info(s.name) c
			WHERE s.name LIKE 'inorder%' AND s.name NOT IN ('inorder_machines', 'inorder_checkpoints', 'inorder_outbox_standbys'))
		SELECT concat_ws(' ', of, name, iif(type LIKE '%int%', 'number', 'bytes'), iif("notnull" OR pk, 'NO', 'YES')) FROM c
		UNION ALL SELECT concat_ws(' ', of, 'key', pk, name) FROM c WHERE pk`)
	ours = slices.DeleteFunc(ours, func(line string) bool { return strings.Contains(line, "xid") })
	if len(ours) < 100 || !slices.Equal(ours, theirs) {
		t.Errorf("MySQL has\n%s\nand SQLite\n%s", strings.Join(ours, "\n"), strings.Join(theirs, "\n"))
	}
}

func TestInterruptedMigrationIsRefusedAndCanBeRepeatedByMany(t *testing.T) {
	db := testenv.MySQLDB(t, testenv.MySQLURL(t))
	statements := strings.Split(strings.TrimSuffix(mysqlstore.Migrations()[0], ";\n"), ";\n")
	for _, statement := range statements[:len(statements)*3/4] {
		if _, err := mysqlstore.New(t.Context(), db); !errors.Is(err, mysqlstore.ErrSchema) {
			t.Fatalf("got %v before %.60s, want ErrSchema", err, statement)
		}
		_, err := db.ExecContext(t.Context(), statement)
		check(t, err)
	}
	var all errgroup.Group
	for range 4 {
		all.Go(func() error { return mysqlstore.Migrate(t.Context(), db) })
	}
	check(t, all.Wait())
	_, err := mysqlstore.New(t.Context(), db)
	check(t, err)
}

func TestIncarnationIsOneForAllConnectionsUntilARestart(t *testing.T) {
	t.Parallel()
	server := testenv.NewMySQL(t)
	s := testenv.MySQLStore(t, server.URL)
	s.DB().SetMaxIdleConns(0)
	read := func() int64 {
		incarnation, err := store.ReadIncarnation(t.Context(), store.DriverOf(s))
		check(t, err)
		return incarnation
	}
	first := read()
	time.Sleep(time.Second) // the server counts its time in seconds
	second := read()
	check(t, errors.Join(server.Kill(), server.Start()))
	if third := read(); second != first || third == first {
		t.Errorf("it was %d and %d, and after the restart %d", first, second, third)
	}
}

func TestUnfitDatabaseIsRefused(t *testing.T) {
	url := testenv.MySQLURL(t)
	db := testenv.MySQLStore(t, url).DB()
	_, err := mysqlstore.New(t.Context(), testenv.MySQLDB(t, url+"?autocommit=0"))
	refused(t, err, "autocommit off")
	for _, c := range [][2]string{
		{"ALTER TABLE inorder_outbox_freed ENGINE = MyISAM", `"inorder_outbox_freed" is MyISAM, not InnoDB`},
		{"INSERT INTO inorder_migrations VALUES (999)", "upgrade inorder"},
	} {
		_, err := db.ExecContext(t.Context(), c[0])
		check(t, err)
		_, err = mysqlstore.New(t.Context(), db)
		refused(t, err, c[1])
		refused(t, mysqlstore.Migrate(t.Context(), db), c[1])
	}
}

// The quotes would double in size, were they written into a statement.
func TestLargeRecordsFitOrAreRefusedWithoutLosingTheConnection(t *testing.T) {
	t.Parallel()
	server := testenv.NewMySQL(t, "max-allowed-packet=5M")
	s := testenv.MySQLStore(t, server.URL+"?interpolateParams=true")
	tx, err := s.DB().BeginTx(t.Context(), nil)
	check(t, err)
	defer func() { _ = tx.Rollback() }()
	large := strings.Repeat("'", 9<<19)
	_, err = s.Append(t.Context(), tx, "a", "fits", consumer.Message{Type: "t", Payload: []byte(large)})
	check(t, err)
	_, err = s.Append(t.Context(), tx, "a", "fits", consumer.Message{Type: "t", Payload: []byte(large + large)})
	refused(t, err, "max_allowed_packet")
	n, err := s.Append(t.Context(), tx, "a", "fits", consumer.Message{Type: "t"})
	check(t, errors.Join(err, tx.Commit()))
	rows, err := outgoing.All(t.Context(), store.DriverOf(s), "a")
	if check(t, err); n != 2 || len(rows) != 2 || string(rows[0].Message.Payload) != large {
		t.Errorf("the next message has the number %d, and there are %d", n, len(rows))
	}

	shop := admintest.Service{TB: t, Store: s, Machine: admintest.Orders()}
	records := shop.Records("a", strings.Repeat("2:edit ", 60))
	for i := range records { // which are parked together, and in hex are twice the limit
		records[i].Key, records[i].Value = []byte{byte(i)}, append(records[i].Value, strings.Repeat("\n", 100<<10)...)
	}
	shop.Consume(records...)
	if parked := column(t, s.DB(), "SELECT count(*) FROM inorder_parked"); parked[0] != "60" {
		t.Errorf("%s are parked", parked[0])
	}
}
