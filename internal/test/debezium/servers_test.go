package debezium

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/inorder/inorder/internal/test/testenv"
)

// database is a server with the schema "shop", and what differs between the two kinds.
type database struct {
	*sql.DB
	// connector is the connector's own properties.
	connector string
	// rotate starts a new log file.
	rotate string
	// unlogged runs the statement %s where the connector cannot see it.
	unlogged string
}

var databases = map[string]func(*testing.T) database{"postgres": postgres, "mysql": mysql}

const sourceTables = `CREATE SCHEMA shop;
	CREATE TABLE shop.items (id bigint PRIMARY KEY, note varchar(64) NOT NULL);
	CREATE TABLE shop.signals (id varchar(64) PRIMARY KEY, type varchar(32) NOT NULL, data varchar(2048));`

func open(t *testing.T, driver, address string) *sql.DB {
	db, err := sql.Open(driver, address)
	testenv.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func run(t *testing.T, db *sql.DB, format string, args ...any) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), fmt.Sprintf(format, args...))
	testenv.Check(t, err)
}

func postgres(t *testing.T) database {
	server := testenv.NewPostgres(t, "wal_level=logical", "search_path=shop", "fsync=off")
	db := open(t, "pgx", server.URL)
	run(t, db, sourceTables+"CREATE PUBLICATION dbz_publication FOR TABLE items, signals")
	_, port, _ := strings.Cut(server.Addr, ":")
	return database{
		DB: db,
		connector: `connector.class=io.debezium.connector.postgresql.PostgresConnector
			plugin.name=pgoutput
			database.dbname=postgres
			database.user=postgres
			database.port=` + port,
		rotate:   "SELECT pg_switch_wal()",
		unlogged: "ALTER PUBLICATION dbz_publication DROP TABLE items; %s; ALTER PUBLICATION dbz_publication ADD TABLE items",
	}
}

func mysql(t *testing.T) database {
	program, err := filepath.EvalSymlinks(testenv.Program(t, "mysqld"))
	testenv.Check(t, err)
	port := freePort(t)
	address := "root@tcp(" + testenv.Addr(port) + ")/"
	db := open(t, "mysql", address+"?multiStatements=true")
	// The shell makes the path absolute; MySQL would look under its own home.
	command := []string{"-c", `exec "$0" --no-defaults --datadir="$PWD/data" --tmpdir="$PWD" "$@"`, program}
	server, err := testenv.StartProcess(testenv.Spec{
		Name: "mysql", Path: "sh", Unprivileged: true,
		Args: append(command, "--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket=mysql.sock", "--mysqlx=off",
			"--sync-binlog=0", "--innodb-flush-log-at-trx-commit=0", "--default-time-zone=+00:00",
			"--binlog-transaction-compression=on"), // gives all of a transaction's changes one position
		Setup: func(p *testenv.Process) error { return p.Run("sh", append(command, "--initialize-insecure")...) },
		Ready: func(ctx context.Context) error { return db.PingContext(ctx) },
	})
	testenv.Own(t, server, err)
	run(t, db, sourceTables)
	return database{
		DB: open(t, "mysql", address+"shop?multiStatements=true"),
		connector: `connector.class=io.debezium.connector.mysql.MySqlConnector
			database.server.id=7
			database.user=root
			include.schema.changes=false
			schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
			schema.history.internal.file.filename=history
			database.port=` + strconv.Itoa(port),
		rotate:   "FLUSH BINARY LOGS",
		unlogged: "SET sql_log_bin = 0; %s; SET sql_log_bin = 1",
	}
}

func freePort(t *testing.T) int {
	port, err := testenv.FreePort()
	testenv.Check(t, err)
	return port
}

// connect starts a connector that saves its position only when it is stopped, so
// that after a crash it sends again all that it sent since its start.
func connect(t *testing.T, broker, prefix string, db database) *testenv.Process {
	script, err := filepath.Abs("../../../scripts/debezium.sh")
	testenv.Check(t, err)
	worker := `bootstrap.servers=` + broker + `
		listeners=http://` + testenv.Addr(freePort(t)) + `
		plugin.discovery=service_load
		key.converter=org.apache.kafka.connect.json.JsonConverter
		key.converter.schemas.enable=false
		value.converter=org.apache.kafka.connect.json.JsonConverter
		value.converter.schemas.enable=false
		offset.storage.file.filename=offsets
		offset.flush.interval.ms=3600000
		task.shutdown.graceful.timeout.ms=30000`
	connector := db.connector + `
		name=shop
		topic.prefix=` + prefix + `
		database.hostname=127.0.0.1
		table.include.list=shop.items,shop.signals
		signal.data.collection=shop.signals
		skipped.operations=none
		incremental.snapshot.chunk.size=100
		poll.interval.ms=20`
	p, err := testenv.StartProcess(testenv.Spec{
		Name: "debezium", Path: script, Args: []string{"run", "worker.properties", "connector.properties"},
		Setup: func(p *testenv.Process) error {
			return errors.Join(p.WriteFile("worker.properties", worker), p.WriteFile("connector.properties", connector))
		},
	})
	return testenv.Own(t, p, err)
}
