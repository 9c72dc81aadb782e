package debezium

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/internal/test/testenv"
)

var (
	live   = flag.Bool("live", false, "run Debezium's connectors")
	update = flag.Bool("update", false, "with -live, replace the captures")
)

const (
	rows = 2000
	// The rows with ids below this are changed by name, and kept in the capture.
	capturedRows = 6
	partitions   = 3
	patience     = 90 * time.Second
)

// pipe is a table, its topic and the consumer's copy of it.
type pipe struct {
	t      *testing.T
	source database
	copied *sql.DB
	topic  *kgo.Client
	stages []stage
}

func TestRealConnectorsGiveAnEqualCopy(t *testing.T) {
	if !*live {
		t.Skip("needs -live")
	}
	broker := testenv.NewKafka(t, "auto.create.topics.enable=true")
	for name, start := range databases {
		t.Run(name, func(t *testing.T) {
			topic := name + ".shop.items"
			testenv.Check(t, broker.CreateTopic(topic, partitions))
			client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr), kgo.ConsumeTopics(topic))
			testenv.Check(t, err)
			defer client.Close()
			p := &pipe{t: t, source: start(t), copied: consume(t, broker.Addr, topic), topic: client}
			p.exercise(func() *testenv.Process { return connect(t, broker.Addr, name, p.source) })
			p.checkThatTheSnapshotSawChanges()
			replay(t, p.stages, 2, 1, 0)
			if *update {
				testenv.Check(t, os.WriteFile(capturePath(name), capture(t, p.stages), 0o644))
			}
		})
	}
}

func (p *pipe) exercise(connect func() *testenv.Process) {
	p.insert(1, rows)
	stop := p.churn()
	connector := connect()
	p.await("a snapshot", func() bool { return len(read(p.t, p.copied)) > rows/2 })
	p.run("UPDATE items SET note = 'streamed' WHERE id = 1")
	p.settle("a snapshot", stop)

	testenv.Check(p.t, connector.Stop())
	p.run("UPDATE items SET id = 0 WHERE id = 2")
	p.run(`BEGIN; DELETE FROM items WHERE id = 3; INSERT INTO items VALUES (3, 'same');
		DELETE FROM items WHERE id = 3; INSERT INTO items VALUES (3, 'same');
		UPDATE items SET note = 'first' WHERE id = 5; UPDATE items SET note = 'second' WHERE id = 5; COMMIT`)
	p.run("%s", p.source.rotate)
	p.run("UPDATE items SET note = 'rotated' WHERE id = 1")
	stop = p.churn()
	testenv.Check(p.t, connector.Start())
	p.settle("a key change and a rotation while the connector was stopped", stop)

	p.run("TRUNCATE items")
	p.insert(3, rows)
	p.settle("a truncate", p.churn())

	// Nothing but the snapshot can bring these changes.
	for _, unlogged := range []string{"UPDATE items SET note = 'unlogged'", "INSERT INTO items VALUES (1, 'unlogged')"} {
		p.run(p.source.unlogged, unlogged)
		stop = p.churn()
		p.run(`INSERT INTO signals VALUES ('%d', 'execute-snapshot', '{"data-collections": ["shop.items"]}')`, len(p.stages))
		p.await("an incremental snapshot", func() bool { return difference(sample(read(p.t, p.copied)), sample(read(p.t, p.source.DB))) == "" })
		p.settle("an incremental snapshot", stop)
	}

	stop = p.churn()
	testenv.Check(p.t, connector.Kill())
	p.run("DELETE FROM items WHERE id = 4")
	testenv.Check(p.t, connector.Start())
	p.settle("a crash", stop)
}

func (p *pipe) run(format string, args ...any) { run(p.t, p.source.DB, format, args...) }

func (p *pipe) insert(from, to int) {
	var values []string
	for id := from; id <= to; id++ {
		values = append(values, fmt.Sprintf("(%d, 'new')", id))
	}
	p.run("INSERT INTO items VALUES %s", strings.Join(values, ", "))
}

// churn changes random rows until it is stopped. Their notes are the time.
func (p *pipe) churn() (stop func()) {
	ctx, cancel := context.WithCancel(p.t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			statement := []string{
				"UPDATE items SET note = '%[2]d' WHERE id = %[1]d",
				"BEGIN; DELETE FROM items WHERE id = %[1]d; INSERT INTO items VALUES (%[1]d, '%[2]d'); COMMIT",
				"DELETE FROM items WHERE id = %[1]d",
			}[rand.IntN(9)/4]
			statement = fmt.Sprintf(statement, capturedRows+rand.IntN(rows-capturedRows), time.Now().UnixMilli())
			if _, err := p.source.ExecContext(context.WithoutCancel(ctx), statement); err != nil {
				p.t.Error(err)
				return
			}
		}
	}()
	stop = func() { cancel(); <-done }
	p.t.Cleanup(stop)
	return stop
}

func (p *pipe) await(what string, done func() bool) {
	for end := time.Now().Add(patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(end) {
			p.t.Fatalf("after %s, %s", what, difference(read(p.t, p.copied), read(p.t, p.source.DB)))
		}
	}
}

// settle ends a stage once the copy equals the source. Its last change touches
// every partition, so that no earlier record can still be on its way.
func (p *pipe) settle(name string, stopChurn func()) {
	stopChurn()
	fence := 1000*rows + 100*len(p.stages)
	p.insert(fence, fence+29)
	s := stage{Name: name, Table: read(p.t, p.source.DB)}
	p.await(name, func() bool { return difference(read(p.t, p.copied), s.Table) == "" })
	for quiet := false; !quiet; {
		ctx, cancel := context.WithTimeout(p.t.Context(), time.Second)
		records := p.topic.PollFetches(ctx).Records()
		cancel()
		for _, r := range records {
			s.Records = append(s.Records, record{r.Partition, r.Key, r.Value})
		}
		quiet = len(records) == 0
	}
	p.t.Logf("after %s: %d records, %d rows", name, len(s.Records), len(s.Table))
	p.stages = append(p.stages, s)
}

func (p *pipe) checkThatTheSnapshotSawChanges() {
	var reads, writes []int64
	for _, r := range p.stages[0].Records {
		var c struct {
			Op    string
			At    int64 `json:"ts_ms"`
			After struct{ Note string }
		}
		if r.Value != nil {
			testenv.Check(p.t, json.Unmarshal(r.Value, &c))
		}
		if written, err := strconv.ParseInt(c.After.Note, 10, 64); c.Op == "r" {
			reads = append(reads, c.At)
		} else if err == nil {
			writes = append(writes, written)
		}
	}
	first, last := slices.Min(reads), slices.Max(reads)
	writes = slices.DeleteFunc(writes, func(at int64) bool { return at < first || at > last })
	if p.t.Logf("%d changes during the snapshot", len(writes)); len(writes) == 0 {
		p.t.Error("the table did not change during the snapshot")
	}
}

// consume keeps a copy of the topic's table until the test ends.
func consume(t *testing.T, broker, topic string) *sql.DB {
	store, err := sqlitestore.Open(t.Context(), filepath.Join(t.TempDir(), "copy.db"))
	testenv.Check(t, err)
	t.Cleanup(func() { _ = store.Close() })
	run(t, store.DB(), "%s", copyTables(t))
	source, err := kafkaio.NewSource(config.Kafka{Brokers: []string{broker}, Group: topic})
	testenv.Check(t, err)
	c, err := consumer.New(consumer.Config{Machines: machines(t, topic), Source: source, Store: store})
	testenv.Check(t, err)
	c.Handle(machineName, "*", consumer.JSON(copyChange))
	done := make(chan error)
	go func() { done <- c.Run(t.Context()) }()
	t.Cleanup(func() { testenv.Check(t, <-done) })
	return store.DB()
}

func sample(all table) table {
	few := maps.Clone(all)
	maps.DeleteFunc(few, func(id int64, _ string) bool { return id >= capturedRows })
	return few
}

// capture keeps the truncates and the first few rows, with a record on each line.
func capture(t *testing.T, stages []stage) []byte {
	for i, s := range stages {
		stages[i].Table = sample(s.Table)
		stages[i].Records = slices.DeleteFunc(s.Records, func(r record) bool {
			var key struct{ ID int64 }
			return json.Unmarshal(r.Key, &key) == nil && key.ID >= capturedRows
		})
	}
	text, err := json.Marshal(stages)
	testenv.Check(t, err)
	for _, start := range []string{`{"Name"`, `{"Partition"`} {
		text = bytes.ReplaceAll(text, []byte(start), []byte("\n"+start))
	}
	return append(text, '\n')
}
