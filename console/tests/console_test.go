package console_test

import (
	"context"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const prefix = "/ops/inorder/"

// serve mounts a console under a prefix, and returns its address.
func serve(t *testing.T, cfg console.Config) string {
	t.Helper()
	handler, err := console.New(cfg)
	testenv.Check(t, err)
	setPatience(handler, time.Hour)
	mux := http.NewServeMux()
	mux.Handle(prefix, handler)
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL + prefix
}

func get(t *testing.T, address string, status int) string {
	t.Helper()
	response, err := http.Get(address)
	testenv.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testenv.Check(t, err)
	if response.StatusCode != status {
		t.Errorf("%s: status %d, want %d: %s", address, response.StatusCode, status, text(string(body)))
	}
	return string(body)
}

var (
	tags  = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>|<[^>]*>`)
	links = regexp.MustCompile(`href="(\?[^"]*)"`)
)

// text is what a page says, without its markup.
func text(page string) string {
	return html.UnescapeString(strings.Join(strings.Fields(tags.ReplaceAllString(page, " ")), " "))
}

func says(t *testing.T, page string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text(page), part) {
			t.Errorf("the page lacks %q: %s", part, text(page))
		}
	}
}

func troubled(t *testing.T, store consumer.Store) *admintest.Service {
	s := &admintest.Service{TB: t, Store: store, Machine: admintest.Orders(), Handlers: map[string]consumer.Handler{
		"pay": func(context.Context, consumer.Event, *consumer.Write) error { return errors.New("gateway down") },
	}}
	s.Send("lost", "1:create 3:ship")
	s.Send("failing", "1:create 2:pay")
	s.Send("\xff &#", "2:edit")
	s.Send("done", "1:create 2:ship 3:cancel")
	return s
}

func TestPages(t *testing.T) {
	admintest.EachStore(t, func(t *testing.T, store consumer.Store) {
		s, other := troubled(t, store), admintest.Orders()
		other.Name, other.Topics = "return & refund", []string{"returns"}
		root := serve(t, console.Config{Store: store, Machines: []config.Machine{s.Machine, other}})

		overview := get(t, root, http.StatusOK)
		says(t, overview, "Entities 4", "Parked events 3", "A handler keeps failing for 1 entity",
			"created 2 ↻ edit ✕ ship (1)", "ship created 1", "2 from ", "See all 3")
		stuck := text(get(t, root+"?view=stuck", http.StatusOK))
		if !regexp.MustCompile(`lost .*missing number 2 failing .*gateway down "\\xff +&#"`).MatchString(stuck) {
			t.Errorf("the stuck entities are not oldest first: %s", stuck)
		}
		if retrying := text(get(t, root+"?view=stuck&kind=retry", http.StatusOK)); strings.Contains(retrying, "lost") {
			t.Errorf("a gap is listed as a retry: %s", retrying)
		}
		says(t, get(t, root+"?key=+lost+", http.StatusOK), "It waits for number 2", "inorder skip --store-id=", " --machine=order lost", "new → created")
		says(t, get(t, root+"?key="+url.QueryEscape(`"\xff &#"`), http.StatusOK), "--key-base64")
		says(t, get(t, root+"?machine="+url.QueryEscape(other.Name), http.StatusOK), "Entities 0", "order 1 return", "Machine order needs attention")
		says(t, get(t, root+"?key=typo", http.StatusNotFound), `has no key "typo"`)
		says(t, get(t, root+"?machine=typo", http.StatusNotFound), "no such machine")
		says(t, get(t, root+"?view=stuck&kind=%00%ff&range=x", http.StatusOK), `No entity waits with kind "\x00\xff"`)

		says(t, get(t, root+"?view=stuck&after=x", http.StatusBadRequest), "not where a page ended")
		says(t, get(t, root+"?view=rejected&since=x", http.StatusBadRequest), "not an RFC 3339 time")
		says(t, get(t, root+"?key=fa", http.StatusNotFound), "Keys that start so", "failing created 1")

		for _, link := range links.FindAllStringSubmatch(overview, -1) {
			get(t, root+html.UnescapeString(link[1]), http.StatusOK)
		}
	})
}

func TestPayloadsAreShownOnlyOnRequest(t *testing.T) {
	s := troubled(t, admintest.SQLite(t))
	for _, show := range []bool{false, true} {
		root := serve(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}, ShowPayloads: show})
		for _, key := range []string{"lost", "done"} {
			if page := get(t, root+"?key="+key, http.StatusOK); strings.Contains(page, "secret") != show {
				t.Errorf("with ShowPayloads %v: %s", show, text(page))
			}
		}
	}
}

func TestOnlyReads(t *testing.T) {
	root := serve(t, console.Config{Store: admintest.SQLite(t), Machines: []config.Machine{admintest.Orders()}})
	response, err := http.PostForm(root, nil)
	testenv.Check(t, err)
	defer response.Body.Close()
	if policy := response.Header.Get("Content-Security-Policy"); response.StatusCode != http.StatusMethodNotAllowed ||
		!strings.HasPrefix(policy, "default-src 'none';") {
		t.Errorf("got %s under the policy %q", response.Status, policy)
	}
}

func TestStoreFailureIsShown(t *testing.T) {
	store := admintest.SQLite(t)
	root := serve(t, console.Config{Store: store, Machines: []config.Machine{admintest.Orders()}})
	testenv.Check(t, store.Close())
	says(t, get(t, root, http.StatusServiceUnavailable), "the store did not answer")
}

func TestHugeMachineIsListed(t *testing.T) {
	m := config.Machine{Name: "long", Topics: []string{"orders"}, Initial: "s0"}
	for i := range 100 {
		m.Transitions = append(m.Transitions, statemachine.Transition{Event: "next", From: []string{fmt.Sprint("s", i)}, To: fmt.Sprint("s", i+1)})
	}
	s := &admintest.Service{TB: t, Store: admintest.SQLite(t), Machine: m}
	s.Send("a", "1:next 2:next")
	says(t, get(t, serve(t, console.Config{Store: s.Store, Machines: []config.Machine{m}}), http.StatusOK), "too large to draw", "s2 1")
}

func TestChoicesWildcardsAndProjectionsAreDrawn(t *testing.T) {
	root := serve(t, console.Config{Store: admintest.SQLite(t), Machines: []config.Machine{
		{Name: "flow", Initial: "new", Transitions: []statemachine.Transition{
			{Event: "pay", From: []string{"new"}, To: "paid", Or: []string{"review"}},
			{Event: "cancel", From: []string{"*"}, To: "cancelled"},
		}},
		{Name: "projection"},
	}})
	says(t, get(t, root, http.StatusOK), "new → review: pay", "review → cancelled: cancel")
	says(t, get(t, root+"?machine=projection", http.StatusOK), "active 0")
}

func TestNewRefusesAnIncompleteConfig(t *testing.T) {
	store, orders := admintest.SQLite(t), admintest.Orders()
	for name, cfg := range map[string]console.Config{
		"no store":     {Machines: []config.Machine{orders}},
		"no machine":   {Store: store},
		"a bad one":    {Store: store, Machines: []config.Machine{{Name: "order", Initial: "new", OnIllegal: "shrug"}}},
		"a name twice": {Store: store, Machines: []config.Machine{orders, orders}},
	} {
		if _, err := console.New(cfg); err == nil {
			t.Errorf("%s: no error", name)
		}
	}
}

func setPatience(h http.Handler, d time.Duration) {
	h.(interface{ SetPatience(time.Duration) }).SetPatience(d)
}
