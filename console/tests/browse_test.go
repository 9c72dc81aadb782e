package console_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
)

var (
	anchors  = regexp.MustCompile(`(?s)<a [^>]*?href="(\?[^"]*)"[^>]*>(.*?)</a>`)
	keyCells = regexp.MustCompile(`(?s)<td class="key">(.*?)</td>`)
)

// click follows the first link that starts with a label, after some markup.
func click(t *testing.T, root, page, after, label string) string {
	t.Helper()
	_, rest, _ := strings.Cut(page, after)
	for _, a := range anchors.FindAllStringSubmatch(rest, -1) {
		if strings.HasPrefix(text(a[2]), label) {
			return get(t, root+html.UnescapeString(a[1]), http.StatusOK)
		}
	}
	t.Fatalf("no link %q after %q: %s", label, after, text(page))
	return ""
}

func keysOn(page string) (keys []string) {
	for _, cell := range keyCells.FindAllStringSubmatch(page, -1) {
		keys = append(keys, html.UnescapeString(tags.ReplaceAllString(cell[1], "")))
	}
	return keys
}

func shop(t *testing.T) *admintest.Service {
	return &admintest.Service{TB: t, Store: admintest.SQLite(t), Machine: admintest.Orders()}
}

func open(t *testing.T, s *admintest.Service) string {
	return serve(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}, ShowPayloads: true})
}

func TestRetiredAndRenamedStatesAreDeclared(t *testing.T) {
	s := shop(t)
	s.Send("a", "1:create 2:cancel")
	s.Send("b", "1:create 2:pay 3:ship 4:deliver 5:refund")
	s.Machine.Transitions[7].From, s.Machine.Transitions[7].To = []string{"cancelled"}, "repaid"
	s.Machine.Transitions[8].To = "repaid"
	s.Machine.Retired, s.Machine.Renamed.States = []string{"cancelled"}, map[string]string{"refunded": "repaid"}
	overview := get(t, open(t, s), http.StatusOK)
	says(t, overview, "cancelled 1 retired")
	says(t, overview, "repaid 1")
}

func TestEveryFigureLeadsToItsEntities(t *testing.T) {
	s := troubled(t, admintest.SQLite(t))
	s.Consume(slices.Concat(s.Records("held", "1:wrap"), s.Records("unread", "x:create"))...)
	s.Machine.Transitions = slices.Delete(s.Machine.Transitions, 7, 8) // cancel
	root := open(t, s)
	overview := get(t, root, http.StatusOK)
	says(t, overview, "cancelled 1 no longer declared")
	for _, c := range []struct{ after, label, want string }{
		{"<main", "Oldest gap", `lost "\xff &#"`},
		{"<main", "Failing entities", "failing"},
		{"<main", "Held entities", "held"},
		{"<main", "Rejected events", "done"},
		{"<main", "Malformed records", "unread"},
		{"A handler keeps failing", "See which", "failing"},
		{"no longer declares", "See which", "done"},
		{"<svg", "created", "failing lost"},
		{"<svg", "✕ ship", "done"},
		{`id="illegal"`, "ship", "done"},
		{`<tr class="unknown_event`, "1", "held"},
	} {
		if got := strings.Join(keysOn(click(t, root, overview, c.after, c.label)), " "); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
	says(t, get(t, root+"?view=stuck&kind=hold", http.StatusOK), "all 4", "No entity waits with kind hold.")
	says(t, get(t, root+"?key=unread", http.StatusOK), "could not be read", "malformed")
}

func TestLongListsAndTimelinesGoOn(t *testing.T) {
	s := shop(t)
	records := s.Records("long", "1:create")
	for i := range 120 {
		records = append(records, s.Record(fmt.Sprint("k", i), "2", "pay", "{}"), s.Record("long", fmt.Sprint(i+2), "edit", "{}"))
	}
	s.Ago = time.Hour
	s.Consume(records...)
	root := open(t, s)
	first := get(t, root+"?view=stuck&kind=gap", http.StatusOK)
	keys := append(keysOn(first), keysOn(click(t, root, first, "<main", "Next page"))...)
	if slices.Sort(keys); len(keys) != 120 || len(slices.Compact(keys)) != 120 {
		t.Errorf("the pages have %q", keys)
	}
	if keys := keysOn(get(t, root+"?view=stuck&prefix=k11", http.StatusOK)); len(keys) != 11 {
		t.Errorf("the search has %q", keys)
	}
	says(t, click(t, root, get(t, root+"?key=long", http.StatusOK), "<main", "Show more"), "new → created")

	orders, err := admin.New(s.Store, s.Machine)
	testenv.Check(t, err)
	_, err = orders.Prune(t.Context(), admin.PruneOptions{OlderThan: time.Minute})
	testenv.Check(t, err)
	says(t, get(t, root+"?key=long", http.StatusOK), "Earlier steps have been pruned")
}

func TestKeysAreToldApart(t *testing.T) {
	long := strings.Repeat("x", 100)
	shown := map[string]string{
		long + "1": long + "1", long + "2": long + "2", "a b": "a b", "a  b": "a  b", "a ": `"a "`, `"a "`: `"\"a \""`,
		"山田\u3000太郎": "山田\u3000太郎", "太郎\u3000": "\"太郎\u3000\"", "a\u00a0b": `"a\u00a0b"`,
	}
	s := shop(t)
	var records []stream.Record
	for key := range shown {
		records = append(records, s.Records(key, "1:create")...)
	}
	s.Consume(records...)
	listed := keysOn(get(t, open(t, s)+"?view=entities", http.StatusOK))
	for key, want := range shown {
		if !slices.Contains(listed, want) {
			t.Errorf("%q is not among %q", key, listed)
		}
	}
}

func TestBarsShareOneScale(t *testing.T) {
	s := shop(t)
	s.Consume(append(s.Records("a", "1:create"), s.Records("b", "1:create 2:pay")...)...)
	s.Machine.Transitions[2].To = "paid_in_a_state_that_has_a_wide_box"
	s.Machine.Transitions = s.Machine.Transitions[:3]
	s.Send("c", "1:create 2:pay")
	if n := strings.Count(get(t, open(t, s), http.StatusOK), `class="share" x="11" y="26" width="110.0"`); n != 3 {
		t.Errorf("%d of the 3 states with one entity have a full bar", n)
	}
}

// broker is a source whose Ends waits for its answer.
type broker struct {
	stream.Source
	answer func() error
}

func (broker) Group() string { return "shop" }

func (b broker) Ends(context.Context, []string) (map[stream.Partition]stream.Offset, error) {
	return map[stream.Partition]stream.Offset{{Topic: "orders"}: 1300}, b.answer()
}

func consumed(t *testing.T) console.Config {
	s := shop(t)
	progress := store.GroupProgress{Driver: store.DriverOf(s.Store), Group: "shop"}
	_, err := progress.Begin(t.Context(), nil, store.Checkpoints{{Topic: "orders"}: {Offset: 100}}, []store.Reader{{Machine: s.Machine.Name, Topics: s.Machine.Topics}})
	testenv.Check(t, err)
	return console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}}
}

func TestHealthAndLag(t *testing.T) {
	cfg := consumed(t)
	says(t, get(t, serve(t, cfg), http.StatusOK), "Nothing needs attention in the store", "not known to this console")

	cfg.Source = broker{answer: func() error { return nil }}
	cfg.Health = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok: busy") })
	says(t, get(t, serve(t, cfg), http.StatusOK), "Nothing needs attention.", "ok: busy", "1,200 records")

	cfg.Source = broker{answer: func() error { return errors.New("no broker") }}
	cfg.Health = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "stuck: no progress", http.StatusServiceUnavailable)
	})
	root := serve(t, cfg)
	says(t, get(t, root, http.StatusOK), "The lag cannot be read", "no broker")
	says(t, get(t, root+"?view=entities", http.StatusOK), "order 1", "The consumer is stuck: no progress")
}

func TestPageDoesNotWaitForASlowReading(t *testing.T) {
	cfg, answer := consumed(t), make(chan error)
	cfg.Source = broker{answer: func() error { return <-answer }}
	handler, err := console.New(cfg)
	testenv.Check(t, err)
	setPatience(handler, 10*time.Millisecond)
	server := httptest.NewServer(handler)
	defer server.Close()

	page := get(t, server.URL, http.StatusOK)
	if says(t, page, "Still checking"); !strings.Contains(page, `data-refresh="1"`) {
		t.Error("the page will not fill in")
	}
	answer <- nil
	defer close(answer)
	// The next reading hangs, as when a broker has gone, and the one before is no proof that all is well.
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		page = get(t, server.URL, http.StatusOK)
		if strings.Contains(page, "1,200 records") && strings.Contains(page, `data-refresh="1"`) {
			break
		}
	}
	says(t, page, "1,200 records", "Still checking")
}
