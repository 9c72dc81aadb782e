package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	_ "github.com/jackc/pgx/v5/stdlib" // the driver "pgx"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

const (
	partitions   = 6
	batchRecords = 2000
	batchBytes   = 8 << 20
)

// Frequent checkpoints and small segments keep recovery from a crash short.
var (
	postgresSettings = []string{"shared_buffers=256MB", "max_wal_size=256MB"}
	kafkaSettings    = []string{"log.segment.bytes=33554432"}
)

// servers is a database and brokers as their clients see them, and everything
// that has to be closed in the end.
type servers struct {
	database  string
	brokers   []string
	db        *sql.DB
	publisher *kafkaio.Publisher
	owned     []io.Closer
}

// connect makes the tables, and the clients that send and look on.
func (s *servers) connect(ctx context.Context, database string, brokers ...string) (err error) {
	s.database, s.brokers = database, brokers
	if s.publisher, err = kafkaio.NewPublisher(config.Kafka{Brokers: brokers}); err != nil {
		return err
	}
	s.owned = append(s.owned, s.publisher)
	tables, migrate := createTables, func(ctx context.Context, db *sql.DB) error { return pgstore.MigrateSQL(ctx, db) }
	if testenv.IsMySQL(database) {
		tables, _ = testenv.ForMySQL(strings.Replace(createTables, "timestamptz", "datetime(6)", 1))
		migrate = mysqlstore.Migrate
		s.db, err = mysqlstore.OpenDB(database + "?multiStatements=true&parseTime=true")
	} else {
		s.db, err = sql.Open("pgx", database)
	}
	if err != nil {
		return err
	}
	s.owned = append(s.owned, s.db)
	s.db.SetMaxIdleConns(1) // so that polling finds out if that one was cut
	if _, err = s.db.ExecContext(ctx, tables); err != nil {
		return err
	}
	return migrate(ctx, s.db)
}

// startMember runs this program again, as a consumer.
func (s *servers) startMember(m memberSpec) (*testenv.Process, error) {
	m.Brokers, m.Database = s.brokers, s.database
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	p, err := testenv.StartProcess(testenv.Spec{Name: fmt.Sprint("consumer", m.Index), Path: self,
		Env: []string{memberEnv + "=" + string(spec), "GORACE=halt_on_error=1"}})
	if err == nil {
		s.owned = append(s.owned, p)
	}
	return p, err
}

// publish sends records in batches.
func (s *servers) publish(ctx context.Context, records iter.Seq[stream.Record]) error {
	var batch []stream.Record
	size := 0
	for r := range records {
		if batch, size = append(batch, r), size+r.Size(); len(batch) == batchRecords || size >= batchBytes {
			if err := s.publishBatch(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return s.publishBatch(ctx, batch)
}

// publishBatch outlasts a broker's restart by sending the whole batch again.
func (s *servers) publishBatch(ctx context.Context, batch []stream.Record) (err error) {
	for range 5 {
		if err = s.publisher.Publish(ctx, batch...); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

// count returns the number that a query gives, or -1 while the database is down.
func (s *servers) count(ctx context.Context, sql string, args ...any) (n int) {
	if s.db.QueryRowContext(ctx, sql, args...).Scan(&n) != nil {
		return -1
	}
	return n
}

// written is about the number of rows that handlers wrote to a table: it costs
// nothing, but includes those rolled back.
func (s *servers) written(ctx context.Context, table string) int {
	if testenv.IsMySQL(s.database) {
		return s.count(ctx, "SELECT coalesce(max(id), 0) FROM "+table)
	}
	return s.count(ctx, "SELECT last_value FROM "+table+"_id_seq")
}

// Close ends every process and removes its files.
func (s *servers) Close() (err error) {
	for _, owned := range slices.Backward(s.owned) {
		err = errors.Join(err, owned.Close())
	}
	return err
}
