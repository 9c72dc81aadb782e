package main

import (
	"database/sql"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

// serving starts a command and returns a function that fetches its pages.
func (s shell) serving(args ...string) (*process, func(path string) string) {
	p := s.start(nil, args...)
	var url string
	s.eventually("the server", func() bool {
		url = regexp.MustCompile(`http://\S+`).FindString(p.stderr.String())
		return url != ""
	})
	return p, func(path string) string {
		s.Helper()
		res, err := http.Get(url + path)
		testenv.Check(s, err)
		defer res.Body.Close()
		body, err := io.ReadAll(res.Body)
		if err != nil || res.StatusCode != http.StatusOK {
			s.Fatalf("GET %s: %s, %v\n%s", path, res.Status, err, body)
		}
		return string(body)
	}
}

func TestCountersEqualRowsAfterAScrambledRun(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		const n, repeats = 100, 50
		var specs []string
		for i := range n {
			for seq, event := range []string{"create", "ship", "note", "pay", "ship"} {
				specs = append(specs, fmt.Sprint("order-", i, " ", seq+1, " ", event))
			}
		}
		specs = append(specs, specs[:repeats]...)
		rand.New(rand.NewPCG(1, 2)).Shuffle(len(specs), func(i, j int) { specs[i], specs[j] = specs[j], specs[i] })

		s := newShell(t, broker(t)+"http: 127.0.0.1:0\nstore: "+store, orders)
		s.has(s.ok("publish", eventsFile(t, specs...)), "Published 550 events")
		p, get := s.serving("run")
		want := counts{"applied": 3 * n, "ignored": n, "rejected": n, "duplicate": repeats}
		s.eventually("the counters", func() bool {
			scraped, all := get("/metrics"), true
			for outcome, n := range want {
				all = all && strings.Contains(scraped, fmt.Sprintf("inorder_events_total{machine=\"order\",outcome=%q} %d\n", outcome, n))
			}
			return all
		})
		history, violations, scraped := s.ok("export", "history"), s.ok("export", "violations"), get("/metrics")
		for _, outcome := range []string{"applied", "ignored", "rejected"} {
			s.equal(int64(strings.Count(history, `"outcome":"`+outcome+`"`)), want[outcome])
		}
		for _, kind := range []string{"gap", "illegal_transition", "conflict"} {
			rows := strings.Count(violations, `"kind":"`+kind+`"`)
			s.equal(rows > 0, kind != "conflict")
			s.has(scraped, fmt.Sprintf(`order_violation_total{kind=%q,machine="order"} %d `, kind, rows))
		}
		get("/healthz")
		s.eventually("the console's lag", func() bool { return strings.Contains(get("/"), "<b>0 records</b>") })
		p.interrupt()
		s.has(p.exits(exitDone).stdout.String(), "applied 300", "duplicate 50", "illegal_transition 100")
	})
}

func TestRunUntilIdleOnApacheKafka(t *testing.T) {
	t.Parallel()
	kafka := testenv.KafkaBroker(t)
	settings := fmt.Sprintf("store: %s\nkafka: {brokers: [%q], group: %s}", sqliteURL(t), kafka.Addr, testenv.UniqueName("group"))
	held := strings.Replace(orders, "[orders]", "["+kafka.Topic(t, 3)+"]", 1)
	s := newShell(t, settings, held+"    on_illegal: hold")
	s.pipe(lines("a 1 create", "a 2 ship", "b 2 pay", "b 1 create"), "publish", "-")
	s.has(s.ok("run", "--until-idle", "0s"), "applied 3")
	s.equal(s.standings(), map[string]string{"a": "created 1", "b": "paid 2"})

	changed := newShell(t, settings, held+"      - {event: ship, from: created, to: shipped}\n    on_illegal: hold")
	s.has(changed.ok("run", "--until-idle", "1s"), "applied 1", "duplicate 0")
	s.equal(s.standings(), map[string]string{"a": "shipped 2", "b": "paid 2"})
}

func TestServersThatAreNotThere(t *testing.T) {
	t.Parallel()
	addr, file, store := closedAddr(t), eventsFile(t, "a 1 create"), "\nstore: "+sqliteURL(t)
	noBroker := newShell(t, "kafka: {brokers: ['"+addr+"'], group: test}"+store, orders)
	noTopic := newShell(t, broker(t)+store, strings.Replace(orders, "[orders]", "[odrers]", 1))
	noDatabase := newShell(t, broker(t)+"store: postgres://u@"+addr+"/db", orders)
	noBroker.ok("migrate")
	for p, want := range map[*process]string{
		noBroker.start(nil, "relay"): addr,
		noBroker.start(nil, "run"):   addr, noBroker.start(nil, "publish", file): addr,
		noTopic.start(nil, "run"): "odrers: no such topic", noTopic.start(nil, "publish", file): "odrers: no such topic",
		noDatabase.start(nil, "run"): "cannot reach database", noDatabase.start(nil, "relay"): "cannot reach database",
		newShell(t, store, orders).start(nil, "run"): "no kafka.brokers",
	} {
		noBroker.has(p.exits(exitFailed).stderr.String(), want)
	}
}

func TestPublishRefusesLinesWithNoKey(t *testing.T) {
	t.Parallel()
	s := newShell(t, broker(t)+"store: "+sqliteURL(t), orders)
	const keyless = `{"seq":1,"type":"create"}` + "\n"
	s.has(s.fails(exitFailed, "publish", write(t, "f", lines("a 1 create")+keyless)), "f:2: the line has no key", "nothing was published")
	piped := s.start(strings.NewReader(lines("b 1 create")+keyless+lines("c 1 create")), "publish", "-")
	s.has(piped.exits(exitFailed).stderr.String(), "the first 1 event", "stdin:2:")
	s.has(s.ok("publish", "--skip-keyless", write(t, "f", keyless+lines("d 1 create"))), "Published 1 event", "Left out 1 line")
	s.ok("run", "--until-idle", "0")
	s.equal(s.standings(), map[string]string{"b": "created 1", "d": "created 1"})
}

func TestPublishDoesNotWaitForASlowPipe(t *testing.T) {
	t.Parallel()
	s := newShell(t, broker(t)+"store: "+sqliteURL(t), orders)
	s.ok("migrate")
	s.start(nil, "run")
	stdin, producer := io.Pipe()
	p := s.start(stdin, "publish", "-")
	_, _ = io.WriteString(producer, lines("a 1 create"))
	s.reaches("a", "created 1")
	producer.Close()
	p.exits(exitDone)
}

func TestRecordKeys(t *testing.T) {
	for _, c := range []struct{ fields, own, want string }{
		{"{key: body.id}", "", "7"},
		{"{key: body.id}", "other", "7"},
		{"{key: body.absent}", "own", "own"},
		{"{key: 'record.key | json.id'}", `{"id":7}`, `{"id":7}`},
		{"{key: body.id, id: record.key}", "event-1", "event-1"},
	} {
		file, err := config.Load(newShell(t, "", orders+"    fields: "+c.fields).config)
		testenv.Check(t, err)
		to, err := new(publishCmd).addresser(new(app), file)
		testenv.Check(t, err)
		r := stream.Record{Key: []byte(c.own), Value: []byte(`{"id":7,"seq":1,"type":"create"}`)}
		if err := to.address(t.Context(), &r); err != nil || string(r.Key) != c.want {
			t.Errorf("%+v: got %q, %v", c, r.Key, err)
		}
	}
}

func TestPublishToSeveralTopics(t *testing.T) {
	t.Parallel()
	s := newShell(t, broker(t)+"store: "+sqliteURL(t), orders+users)
	s.pipe(envelope("orders", 0, "a", `{"seq":1,"type":"create"}`)+envelope("users", 0, "b", `{"seq":1,"type":"join"}`), "publish", "-", "--envelope")
	s.pipe(lines("c 1 join"), "publish", "-", "--topic", "users")
	s.has(s.fails(exitUsage, "publish", "-", "--topic", "users", "--machine", "order"), `feeds machine "user"`)
	s.has(s.ok("run", "--until-idle", "0"), "machine order applied 1", "machine user applied 2")
	s.has(s.ok("status"), "machine order entities 1", "machine user entities 2")
}

func TestRelay(t *testing.T) {
	t.Parallel()
	url := sqliteURL(t)
	service, err := sqlitestore.Open(t.Context(), strings.TrimPrefix(url, "sqlite:"))
	testenv.Check(t, err)
	defer service.Close()
	tx, err := service.DB().BeginTx(t.Context(), &sql.TxOptions{})
	testenv.Check(t, err)
	for _, event := range []string{"create", "pay"} {
		_, err := service.Append(t.Context(), tx, "orders", "a", consumer.Message{Type: event, Payload: []byte("{}")})
		testenv.Check(t, err)
	}
	testenv.Check(t, tx.Commit())

	s := newShell(t, broker(t)+"store: "+url, orders)
	relay := s.start(nil, "relay")
	s.start(nil, "run")
	s.reaches("a", "paid 2")
	relay.interrupt()
	relay.exits(exitDone)
}
