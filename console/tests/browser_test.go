package console_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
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

var screenshots = flag.String("screenshots", "", "save pictures of the pages in this directory; docs/console.png is one")

// chromium loads a page, and returns the browser's output and its log.
func chromium(t *testing.T, address string, args ...string) (output, log string) {
	t.Helper()
	args = append(args, "--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--enable-logging=stderr", "--hide-scrollbars", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 { // it refuses to run as root otherwise
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, testenv.Program(t, "chromium"), append(args, address)...)
	cmd.Stderr, cmd.WaitDelay = &stderr, 5*time.Second
	stdout, err := cmd.Output()
	if err != nil {
		t.Fatalf("chromium: %v\n%s", err, &stderr)
	}
	return string(stdout), stderr.String()
}

func TestMarkupStaysTextInChromium(t *testing.T) {
	const (
		key, state    = `k"><mark>key</mark>`, "</text><mark>s"
		event, cause  = "</title><mark>e", "<mark>cause</mark>"
		name, payload = "<mark>m", "</pre><mark>payload"
	)
	s := &admintest.Service{TB: t, Store: admintest.SQLite(t), Machine: config.Machine{
		Name: name, Topics: []string{"orders"}, Initial: "new", Transitions: []statemachine.Transition{
			{Event: event, From: []string{"new"}, To: state},
			{Event: "fail", From: []string{state}, To: state},
		},
	}, Handlers: map[string]consumer.Handler{
		"fail": func(context.Context, consumer.Event, *consumer.Write) error { return errors.New(cause) },
	}}
	s.Consume(s.Record(key, "1", event, "{}"), s.Record(key, "2", event, payload), s.Record(key, "3", "fail", "{}"))
	root := serve(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}, ShowPayloads: true})

	for query, parts := range map[string][]string{
		"":                             {name, key, state + " 1", event + " (1)", cause},
		"?key=" + url.QueryEscape(key): {key, "new → " + state, event, cause, payload},
	} {
		dom, log := chromium(t, root+query, "--dump-dom")
		says(t, dom, parts...)
		if strings.Contains(dom, "</mark>") {
			t.Errorf("%q: text became an element:\n%s", query, dom)
		}
		// This is where the browser reports whatever the page's policy blocks.
		if strings.Contains(log, ":CONSOLE") {
			t.Errorf("%q: the browser complains:\n%s", query, log)
		}
	}
}

// visitor types on a narrow screen, lets the page refresh, and says how it then stands.
const visitor = `<script>addEventListener("load", async () => {
  document.body.style.width = "390px";
  const fits = document.body.scrollWidth <= 390, field = document.getElementById("prefix");
  field.focus();
  field.value = "typed";
  await refresh();
  document.title = ["fits", fits, document.activeElement.id, field.value, document.querySelectorAll("td.key").length].join(" ");
})</script>`

func TestRefreshKeepsTypingInChromium(t *testing.T) {
	s := shop(t)
	s.Send(strings.Repeat("k", 200), "2:"+strings.Repeat("e", 200))
	root := open(t, s)
	before := get(t, root+"?view=stuck", http.StatusOK)
	s.Send("later", "2:pay")
	pages := map[string]string{"navigate": before + visitor, "cors": get(t, root+"?view=stuck", http.StatusOK)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, pages[r.Header.Get("Sec-Fetch-Mode")])
	}))
	defer server.Close()
	dom, _ := chromium(t, server.URL, "--dump-dom", "--window-size=500,800", "--virtual-time-budget=20000")
	says(t, dom, "fits true prefix typed 2")
}

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("only with -screenshots")
	}
	s := busyShop(t)
	root := serve(t, console.Config{Store: s.Store, Machines: []config.Machine{s.Machine}})
	w := workflow(t, admintest.SQLite(t))
	flows := serve(t, console.Config{Store: w.Store, Machines: []config.Machine{w.Machine}, ShowPayloads: true})
	for name, address := range map[string]string{
		"console": root, "stuck": root + "?view=stuck", "entity": root + "?key=order-10412", "workflow": flows, "sources": flows + "?key=open",
	} {
		path := filepath.Join(*screenshots, name+".png")
		chromium(t, address, "--screenshot="+path, "--window-size=1280,1180")
		if _, err := os.Stat(path); err != nil {
			t.Error(err)
		}
	}
}

// busyShop has had an hour of orders, and a producer that misbehaved for a while.
func busyShop(t *testing.T) *admintest.Service {
	s := &admintest.Service{TB: t, Store: admintest.SQLite(t), Machine: admintest.Orders(), Handlers: map[string]consumer.Handler{
		"refund": func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			if e.Key == "order-11873" {
				return errors.New("refund: the payment gateway answered 502 Bad Gateway")
			}
			return nil
		},
	}}
	const paid, delivered = "1:create 2:pay ", "1:create 2:pay 3:ship 4:scan 5:deliver "
	usual := []string{"1:create", paid, paid + "3:ship", paid + "3:ship", delivered, delivered, delivered, delivered, delivered, paid + "3:cancel"}
	odd := []string{"1:create 3:ship 2:pay", "2:pay 1:create", "1:create 2:pay 4:deliver 3:ship", delivered + "6:refund"}
	bad := []string{"1:create 2:ship", paid + "3:ship 4:cancel", paid + "3:ship 4:cancel", delivered + "6:cancel"}
	stuck := map[int]string{49: "1:create 2:edit 3:ship 4:pay 6:scan 7:deliver", 21: delivered + "6:refund", 12: paid + "3:gift_wrap 4:ship", 2: "1:create 3:ship"}
	keys := map[int]string{49: "order-10412", 21: "order-11873", 12: "order-12260", 2: "order-12931"}
	random := rand.New(rand.NewPCG(1, 2))
	for minute := 59; minute >= 0; minute-- {
		s.Ago = time.Duration(minute) * time.Minute
		records := s.Records(keys[minute], stuck[minute])
		add := func(n int, scripts []string) {
			for range n {
				records = append(records, s.Records(fmt.Sprint("order-", random.Int64()), scripts[random.IntN(len(scripts))])...)
			}
		}
		incident := max(0, 8-max(minute-18, 18-minute))
		add(50, usual)
		add(2+random.IntN(5)+incident, odd)
		add(random.IntN(7)/6+incident*(1+random.IntN(2)), bad)
		s.Consume(records...)
	}
	return s
}
