package consumer_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// onEachStore is how every store passes the same suite.
func onEachStore(t *testing.T, test func(t *testing.T, s consumer.Store)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		s, err := sqlitestore.Open(t.Context(), testenv.SQLiteFile(t, "a b?#%.db"))
		check(t, err)
		t.Cleanup(func() { check(t, s.Close()) })
		test(t, s)
	})
	t.Run("postgres", func(t *testing.T) {
		t.Parallel()
		const name = `Our "own"; schema`
		pool, err := pgxpool.New(t.Context(), testenv.MigratedPostgresURL(t, name))
		check(t, err)
		t.Cleanup(pool.Close)
		s, err := pgstore.New(t.Context(), pool, pgstore.Schema(name))
		check(t, err)
		test(t, s)
	})
	t.Run("mysql", func(t *testing.T) {
		t.Parallel()
		test(t, testenv.Portable(testenv.MySQLStore(t, testenv.MySQLURL(t))))
	})
}

// nineSeeds returns a store's share of the seeds 0 to 8, or in a thorough run all of them.
// A share has one seed of each remainder by three, and one of each third.
func nineSeeds(s consumer.Store) []uint64 {
	if testenv.Thorough() {
		return []uint64{0, 1, 2, 3, 4, 5, 6, 7, 8}
	}
	switch store.DriverOf(s).Dialect() {
	case store.SQLite:
		return []uint64{0, 4, 8}
	case store.Postgres:
		return []uint64{1, 5, 6}
	}
	return []uint64{2, 3, 7}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s:\n got  %s\n want %s", what, got, want)
	}
}

var machineNumber atomic.Int64

// rig feeds one machine of its own, so that many can share a store.
type rig struct {
	*testing.T
	store   consumer.Store
	machine config.Machine
	tune    func(*consumer.Config)
	setUp   func(c *consumer.Consumer, machine string)
	now     atomic.Int64
	offset  stream.Offset
	counts  map[string]int64
}

func newRig(t *testing.T, s consumer.Store) *rig {
	r := &rig{T: t, store: s, counts: map[string]int64{}, machine: config.Machine{
		Name: fmt.Sprint("order ", machineNumber.Add(1)), Topics: []string{"orders"}, Initial: "new", Ignore: []string{"note"},
		Transitions: []statemachine.Transition{
			{Event: "create", From: []string{"new"}, To: "created"},
			{Event: "edit", From: []string{"created"}, To: "created"},
			{Event: "pay", From: []string{"created"}, To: "paid"},
		},
	}}
	r.now.Store(time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	return r
}

// record reads "SEQ:TYPE", which may be followed by "#ID", "~VARIANT" and "@PARTITION".
func (r *rig) record(key, word string) stream.Record {
	word, partition, _ := strings.Cut(word, "@")
	word, variant, _ := strings.Cut(word, "~")
	word, id, _ := strings.Cut(word, "#")
	seq, eventType, _ := strings.Cut(word, ":")
	r.offset++
	record := stream.Record{
		Partition: stream.Partition{Topic: "orders", Index: int32(len(partition))}, Offset: r.offset,
		Time: time.UnixMicro(r.now.Load()), Key: []byte(key),
		Value: fmt.Appendf(nil, `{"seq":%q,"type":%q,"variant":%q}`, seq, eventType, variant),
	}
	if id != "" {
		record.Headers = []stream.Header{{Name: "id", Value: []byte(id)}}
	}
	return record
}

func (r *rig) records(key, words string) (records []stream.Record) {
	for word := range strings.FieldsSeq(words) {
		records = append(records, r.record(key, word))
	}
	return records
}

func (r *rig) send(words string) { r.Helper(); r.run(r.records("a", words)...) }

func (r *rig) advance(d time.Duration) { r.Helper(); r.now.Add(d.Microseconds()); r.run() }

// run starts a consumer afresh, which ends once all that is due is done.
func (r *rig) run(records ...stream.Record) { r.Helper(); check(r.T, r.try(records...)) }

func (r *rig) try(records ...stream.Record) error {
	cfg := consumer.Config{
		Machines: []config.Machine{r.machine}, Store: r.store, Logger: slog.New(slog.DiscardHandler),
		Now: func() time.Time { return time.UnixMicro(r.now.Load()) },
		Source: &feed.Source{Topic: "orders", Next: func() (next stream.Record, err error) {
			if len(records) == 0 {
				return next, io.EOF
			}
			next, records = records[0], records[1:]
			return next, nil
		}},
	}
	if r.tune != nil {
		r.tune(&cfg)
	}
	c, err := consumer.New(cfg)
	if err != nil {
		return err
	}
	if r.setUp != nil {
		r.setUp(c, r.machine.Name)
	}
	ctx, cancel := context.WithTimeout(r.Context(), time.Minute)
	defer cancel()
	if err := c.Run(ctx); err != nil {
		return err
	}
	stats := c.Stats().Machines[r.machine.Name]
	for _, counts := range []map[string]int64{stats.Events, stats.Violations} {
		for name, n := range counts {
			r.counts[name] += n
		}
	}
	return ctx.Err()
}

// handleAll gives every event the same handler.
func (r *rig) handleAll(h consumer.Handler) {
	r.setUp = func(c *consumer.Consumer, machine string) {
		for _, eventType := range []string{"create", "edit", "pay"} {
			c.Handle(machine, eventType, h)
		}
	}
}

// column returns the one column of a query about the rig's machine, which is $1.
func (r *rig) column(sql string) string {
	r.Helper()
	var values []string
	check(r.T, store.DriverOf(r.store).Query(r.Context(), sql, []any{r.machine.Name}, func(row store.Row) error {
		values = append(values, "")
		return row.Scan(&values[len(values)-1])
	}))
	return strings.Join(values, " ")
}

// history marks an event that was rejected with ! and one that was ignored with ?.
func (r *rig) history() string {
	var steps []string
	marks := map[string]string{entity.Rejected: "!", entity.Ignored: "?"}
	history, err := testenv.History(r.Context(), r.store, r.machine.Name)
	check(r.T, err)
	for _, key := range slices.Sorted(maps.Keys(history)) {
		for _, s := range history[key] {
			steps = append(steps, fmt.Sprint(s.Seq, ":", s.Type, marks[s.Outcome]))
		}
	}
	return strings.Join(steps, " ")
}

func (r *rig) parked() string {
	return r.column("SELECT seq || ':' || type FROM inorder_parked WHERE machine = $1 ORDER BY key, rank, arrival")
}

func (r *rig) wait() string {
	return r.column("SELECT kind FROM inorder_waits WHERE machine = $1 ORDER BY key")
}

// counted lists the duplicates and violations, and checks the latter against their rows.
func (r *rig) counted() string {
	r.Helper()
	var all, violations []string
	for _, name := range slices.Sorted(maps.Keys(r.counts)) {
		count := fmt.Sprint(name, "=", r.counts[name])
		switch {
		case r.counts[name] == 0, slices.Contains([]string{"applied", "ignored", "rejected", "parked"}, name):
		case name == "duplicate", name == "malformed", name == "tombstone":
			all = append(all, count)
		default:
			all, violations = append(all, count), append(violations, count)
		}
	}
	equal(r.T, "violation rows", r.column(`SELECT kind || '=' || count(*) FROM inorder_violations
		WHERE machine = $1 GROUP BY kind ORDER BY kind /*pg: COLLATE "C" */`), strings.Join(violations, " "))
	return strings.Join(all, " ")
}
