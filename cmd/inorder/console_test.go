package main

import (
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/inorder/inorder/internal/test/fakekafka"
	"github.com/inorder/inorder/internal/test/testenv"
)

// The tests' own binary is the inorder command, if a shell finds it under that name.
func init() {
	if filepath.Base(os.Args[0]) == "inorder" {
		main()
	}
}

// paste runs a line in a real shell, in a directory whose inorder.yaml names another store.
func (s shell) paste(line, otherStore string) (output string, err error) {
	s.Helper()
	dir := filepath.Dir(newShell(s.T, "store: "+otherStore, orders).config)
	self, err := os.Executable()
	testenv.Check(s, err)
	testenv.Check(s, os.Symlink(self, filepath.Join(dir, "inorder")))
	cmd := exec.CommandContext(s.Context(), "/bin/sh", "-c", line)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "PATH="+dir, "GORACE=atexit_sleep_ms=0")
	said, err := cmd.CombinedOutput()
	return string(said), err
}

var shownCommand = regexp.MustCompile(`<pre class="command">([^<]*)</pre>`)

func TestShownCommandActsOnItsStoreOrRefuses(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		const key = `-it's  $(a) "key"`
		other := sqliteURL(t)
		if strings.HasPrefix(store, "postgres") {
			other, store = testenv.PostgresURL(t), store+"&password=hunter2"
		}
		s := shell{t, write(t, "prod's.yaml", "machines:"+orders)}
		for _, at := range []string{store, other} {
			s.ok("migrate", "--store", at)
			s.pipe(`{"key":"-it's  $(a) \"key\"","seq":2,"type":"pay"}`, "replay", "-", "--store", at)
		}
		p, get := s.serving("console", "--listen", "127.0.0.1:0", "--store", store)
		var page string
		s.eventually("the whole page", func() bool {
			page = get("/?key=" + url.QueryEscape(key))
			return strings.Contains(page, `data-refresh=""`)
		})
		s.equal(strings.Contains(page, "hunter2"), false)
		command := html.UnescapeString(shownCommand.FindStringSubmatch(page)[1])

		said, err := s.paste("inorder "+command[strings.Index(command, "skip --store-id"):], other)
		s.equal(err != nil, true)
		s.has(said, "not the store that the command was made for")
		said, err = s.paste(command, other)
		s.equal(err, nil)
		s.has(said, "Requested skip for 1 entity")
		s.has(s.ok("status", "--store", store), "pending repairs 1")
		s.has(s.ok("status", "--store", other), "pending repairs 0")
		p.interrupt()
		p.exits(exitDone)
	})
}

func TestWithoutPassword(t *testing.T) {
	for address, want := range map[string]string{
		"postgres://ann:p%40ss@a:1,b:2/shop?sslmode=require":             "postgres://ann@a:1,b:2/shop?sslmode=require",
		"postgres://db/shop?password=x&sslpassword=y&options=-c%20a%3D1": "postgres://db/shop?options=-c%20a%3D1",
		"postgres://ann:%zz@db/shop":                                     "URL",
	} {
		shell{T: t}.equal(withoutPassword(address), want)
	}
}

func TestStatusSaysWhenEventsDoNotGetThrough(t *testing.T) {
	t.Parallel()
	cluster, err := fakekafka.Start(3, "orders")
	testenv.Check(t, err)
	stop := sync.OnceFunc(cluster.Close)
	defer stop()
	consumer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
		_, _ = io.WriteString(w, "stuck: no progress for 3m0s\n")
	}))
	defer consumer.Close()
	settings := "kafka: {brokers: ['" + cluster.Addr + "'], group: test}\nstore: " + sqliteURL(t)
	s, watched := newShell(t, settings, orders), newShell(t, settings+"\nhttp: "+consumer.Listener.Addr().String(), orders)
	s.pipe(lines("a 1 create"), "publish", "-")
	s.ok("run", "--until-idle", "0")
	s.has(s.ok("status"), "lag 0", "Nothing needs attention.")

	s.pipe(lines("a 2 pay", "b 1 create"), "publish", "-")
	s.has(watched.ok("status"), "health stuck: no progress", "lag 2", "is 2 records behind, and got no further", "is stuck: no progress for 3m0s.")
	stop()
	s.has(s.ok("status", "--json"), "The lag cannot be read")
	s.has(s.ok("status", "--store-only"), "Nothing needs attention in the store.")
}
