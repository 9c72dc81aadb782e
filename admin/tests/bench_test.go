package admin_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

var (
	benchEntities = flag.Int("entities", 5_000_000, "entities in BenchmarkOperator's store; it imports a fifth as many")
	benchDatabase = flag.String("database", "", "URL of a scratch database for BenchmarkOperator, which keeps its rows for the next run")
)

// Each entity has one to three steps. Of every 50, one waits at
// a gap with an event parked, one has a rejection, and five have a violation in the last
// day. The last three are in a state of their own. The statements select from the
// entities' numbers i and keys k.
var fills = [][3]string{
	{"entities", "state, version, revision, seq, steps, high, waiting",
		`CASE WHEN i > $1 - 3 AND i % 50 > 0 THEN 'delivered' ELSE (ARRAY['created', 'paid', 'shipped'])[1 + i % 3] END, 1 + i % 3, 4, 1 + i % 3, steps,
		CASE i % 50 WHEN 0 THEN 3 + i % 3 END, CASE i % 50 WHEN 0 THEN 1 END FROM keys`},
	{"waits", "kind, cause, head_type, stamps, head_seq, head, parked, since, attempts, wake_at, owner, timed_out, overdue_at",
		`'gap_timeout', '', 'note', '', 3 + i % 3, 7, 1, at, 0, 0, 0, 1, at FROM keys WHERE i % 50 = 0`},
	{"parked", "rank, arrival, seq, fingerprint, digest, at, skips, compensated, anonymous, type, verdict, envelope, value",
		`3 + i % 3, 1, 3 + i % 3, 7, 0, at, 0, 0, 0, 'note', '', '{}', '{}' FROM keys WHERE i % 50 = 0`},
	{"rejected", "seq, fingerprint, digest, arrival, reset_at, after, has_step, compensated, at, type, reason, cause, envelope, value",
		`1, 7, 0, 1, 0, 1, 0, 0, at, 'edit', 'conflict', 'number 1 belongs to a different event', '{}', '{}' FROM keys WHERE i % 50 = 1`},
	{"violations", "kind, type, state, detail, serial, seq, at",
		`(ARRAY['gap', 'gap', 'gap', 'gap_timeout', 'illegal_transition'])[1 + i / 10 % 5],
		'ship', 'created', '3 arrived before 2', 1, 3, at FROM keys WHERE i % 10 = 0`},
}

func benchSteps() (packed [][]byte) {
	var steps []entity.Step
	from := "new"
	for i, move := range [][2]string{{"create", "created"}, {"pay", "paid"}, {"ship", "shipped"}} {
		steps = append(steps, entity.Step{
			Seq: sequence.Number(i + 1), Version: int64(i + 1), Fingerprint: int64(i + 1), Outcome: entity.Applied,
			At: time.Now().UnixMicro(), Type: move[0], From: from, To: move[1],
		})
		packed, from = append(packed, []byte(entity.Pack(steps))), move[1]
	}
	return packed
}

func benchKey(i int) string { return fmt.Sprintf("order-%010d", i) }

func largeStore(b *testing.B) (*pgstore.Store, string) {
	ctx, url := b.Context(), *benchDatabase
	if url == "" {
		url = testenv.NewPostgres(b).URL
	}
	pool := must(pgxpool.New(ctx, url))
	b.Cleanup(pool.Close)
	testenv.Check(b, pgstore.Migrate(ctx, pool))
	for _, fill := range fills {
		table := "inorder_" + fill[0]
		tag := must(pool.Exec(ctx, `WITH keys AS (SELECT i, convert_to('order-' || lpad(i::text, 10, '0'), 'UTF8') AS k,
				$2::bigint - i::bigint * 7919 % 86400 * 1000000 AS at, ($3::bytea[])[1 + i % 3] AS steps
				FROM (SELECT generate_series(1, $1::int) AS i) AS numbers
				WHERE NOT EXISTS (SELECT FROM `+table+`))
			INSERT INTO `+table+` (key, machine, `+fill[1]+`) SELECT k, 'order', `+fill[2], *benchEntities, time.Now().UnixMicro(), benchSteps()))
		if tag.RowsAffected() > 0 {
			must(pool.Exec(ctx, "VACUUM ANALYZE "+table))
		}
	}
	return must(pgstore.New(ctx, pool)), url
}

// BenchmarkOperator times the operator's tools on a large Postgres store. Run
// it with -benchtime 1x, since the last two use up what they work on.
func BenchmarkOperator(b *testing.B) {
	store, url := largeStore(b)
	ctx, machine, n := b.Context(), admintest.Orders(), *benchEntities
	orders := must(admin.New(store, machine))
	anyKey := func() string { return benchKey(50 * (1 + rand.IntN(n/50))) }
	// page asks a new console, which has no earlier count to show, until it has filled in.
	page := func(name, query string) {
		b.Run("read/page_"+name, func(b *testing.B) {
			var slowest time.Duration
			for b.Loop() {
				pages := must(console.New(console.Config{Store: store, Machines: []config.Machine{machine}}))
				var body string
				for began := time.Now(); body == "" || strings.Contains(body, `data-refresh="1"`); began = time.Now() {
					response := httptest.NewRecorder()
					pages.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/"+query, nil))
					body, slowest = response.Body.String(), max(slowest, time.Since(began))
				}
				if !strings.Contains(body, "order-0") {
					b.Fatal("the answer is wrong")
				}
			}
			b.ReportMetric(slowest.Seconds(), "s/slowest-answer")
		})
	}
	repeat := func(name string, ok func() bool) {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if !ok() {
					b.Fatal("the answer is wrong")
				}
			}
		})
	}
	repeat("read/explain", func() bool { return len(must(orders.Explain(ctx, anyKey(), admin.ExplainOptions{})).Timeline) > 1 })
	repeat("read/backlog", func() bool { return must(orders.Backlog(ctx)).Parked == int64(n/50) })
	repeat("read/status", func() bool { return must(orders.Status(ctx)).Entities == int64(n) })
	page("overview", "?range=24h")
	page("stuck", "?view=stuck")
	page("stuck_late", "?view=stuck&after="+must(orders.List(ctx, admin.Selection{Of: admin.OfWaits}, "", n/500)).Next)
	page("violations", "?view=violations")
	page("rejected", "?view=rejected")
	page("prefix", "?view=entities&prefix="+benchKey(n / 2)[:14])
	page("common_state", "?view=entities&state=paid")
	page("rare_state", "?view=entities&state=delivered")
	page("entity", "?key="+anyKey())
	repeat("export", func() bool { return orders.Export(ctx, admin.Entities, io.Discard) == nil })

	importInto := func(name string, open func(*testing.B) consumer.Store) {
		b.Run("import/"+name, func(b *testing.B) {
			for b.Loop() {
				if got := must(must(admin.New(open(b), machine)).Import(ctx, shuffledRows(n/5))); got.Created != int64(n/5) {
					b.Fatalf("imported %+v", got)
				}
			}
		})
	}
	importInto("postgres", func(b *testing.B) consumer.Store { return admintest.Postgres(b, url) })
	importInto("sqlite", func(b *testing.B) consumer.Store { return admintest.SQLite(b) })
	repeat("skip_and_drain", func() bool {
		receipt := must(orders.Skip(ctx, admin.Request{Where: admin.Filter{Reason: "gap"}}))
		(&admintest.Service{TB: b, Store: store, Machine: machine}).Consume()
		return must(orders.Await(ctx, receipt)).Done == int64(n/50) && must(orders.Backlog(ctx)).Parked == 0
	})
	repeat("prune", func() bool {
		return must(orders.Prune(ctx, admin.PruneOptions{OlderThan: day * 9 / 10})).Violations > 0
	})
}

func shuffledRows(n int) func(func(admin.ImportRow, error) bool) {
	return func(yield func(admin.ImportRow, error) bool) {
		for line, i := range rand.Perm(n) {
			if !yield(admin.ImportRow{Line: line + 1, Key: benchKey(i), State: "paid", Seq: new(sequence.Number(2))}, nil) {
				return
			}
		}
	}
}
