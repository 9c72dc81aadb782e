package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/testenv"
)

var postgresSettings = []string{
	"fsync=on", "synchronous_commit=on", "shared_buffers=1GB", "max_wal_size=8GB", "min_wal_size=1GB",
	"max_connections=400", "autovacuum_naptime=15s",
}

// bench is the servers, with their addresses in the options.
type bench struct {
	options
	setup   setup
	started []testenv.Server
	// postmaster is the process id of Postgres, or 0 if it runs elsewhere.
	postmaster int
	// mysqld is the same for MySQL.
	mysqld    int
	classPath string
}

// setup is what the figures depend on.
type setup struct {
	CPU, Go, Postgres, MySQL  string
	Cores, Rounds, Partitions int
	Scale                     float64
}

func (b *bench) close() {
	for _, server := range b.started {
		if err := server.Close(); err != nil {
			progress("%v", err)
		}
	}
}

// startServers starts those that are needed and that no flag names.
func (b *bench) startServers(ctx context.Context, chosen []workload) error {
	needs := func(contender string) bool {
		return slices.ContainsFunc(chosen, func(w workload) bool { return slices.Contains(w.field(b.contenders), contender) })
	}
	if needs(parallelConsumer) && !b.serve {
		var err error
		if b.classPath, err = buildJava(ctx); err != nil {
			return fmt.Errorf("build %s (-contenders can leave it out): %w", parallelConsumer, err)
		}
	}
	if b.kafka == "" {
		// The delay lets processes that start together join in one rebalance.
		kafka, err := testenv.StartKafka("group.initial.rebalance.delay.ms=50")
		if err != nil {
			return err
		}
		b.kafka, b.started = kafka.Addr, append(b.started, kafka)
	}
	if b.postgres == "" {
		postgres, err := testenv.StartPostgres(postgresSettings...)
		if err != nil {
			return err
		}
		b.postgres, b.started = postgres.URL, append(b.started, postgres)
	}
	if b.redis == "" && (b.serve || needs(redisLock)) {
		redis, err := testenv.StartRedis()
		if err != nil {
			return err
		}
		b.redis, b.started = redis.Addr, append(b.started, redis)
	}
	if err := b.inspectPostgres(ctx); err != nil || !slices.ContainsFunc(chosen, func(w workload) bool { return w.onMySQL }) {
		return err
	}
	return b.startMySQL(ctx)
}

func (b *bench) inspectPostgres(ctx context.Context) error {
	conn, err := pgx.Connect(ctx, b.postgres)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	b.setup = setup{CPU: cpuModel(), Go: runtime.Version(), Cores: runtime.NumCPU(),
		Rounds: b.rounds, Partitions: b.partitions, Scale: b.scale}
	var durable bool
	err = conn.QueryRow(ctx, `SELECT split_part(current_setting('server_version'), ' ', 1),
		current_setting('fsync') = 'on' AND current_setting('synchronous_commit') = 'on'`).Scan(&b.setup.Postgres, &durable)
	if err == nil && !durable {
		return errors.New("the Postgres server must have fsync and synchronous_commit on")
	}
	b.postmaster = postmasterOf(int(conn.PgConn().PID()))
	return err
}

// storedState is where stored entities are, at number 1.
const storedState = "open"

// createTables gets a new database ready for a run.
func createTables(ctx context.Context, pool *pgxpool.Pool, w workload, contender string) error {
	_, err := pool.Exec(ctx, userTables)
	table, columns, values := "entities", "key, seq, state", orderKeySQL+", 1, '"+storedState+"'"
	if err == nil && isOurs(contender) {
		err = pgstore.Migrate(ctx, pool)
		// These are the rows that an import leaves.
		table, columns = "inorder_entities", "key, machine, state, version, revision, seq, steps, floor, floor_at"
		values = fmt.Sprintf("convert_to(%s, 'UTF8'), '%s', '%s', 1, 1, 1, '', 1, 1", orderKeySQL, orderMachine.Name, storedState)
	}
	if err != nil || w.stored == 0 {
		return err
	}
	fill := fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM generate_series(0, %d) i ORDER BY 1", table, columns, values, w.stored-1)
	for _, sql := range []string{fill, "VACUUM ANALYZE " + table, "CHECKPOINT"} {
		if _, err := pool.Exec(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}
