package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/test/fakekafka"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const orders = `
  - name: order
    topics: [orders]
    initial: new
    ignore: [note]
    transitions:
      - {event: create, from: new, to: created}
      - {event: touch, from: created, to: created}
      - {event: pay, from: created, to: paid}
      - {event: ship, from: paid, to: shipped}
`

const users = `
  - name: user
    topics: [users]
    initial: new
    transitions:
      - {event: join, from: new, to: member}
`

// patience is how long a test waits for what must happen.
const patience = time.Minute

// shell runs commands with one config file.
type shell struct {
	*testing.T
	config string
}

func newShell(t *testing.T, settings, machines string) shell {
	return shell{t, write(t, "inorder.yaml", settings+"\nmachines:"+machines)}
}

func write(t *testing.T, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// lines turns "KEY SEQ TYPE" into a line of JSON each.
func lines(specs ...string) string {
	var b strings.Builder
	for _, spec := range specs {
		f := strings.Fields(spec)
		key, _ := json.Marshal(f[0])
		fmt.Fprintf(&b, `{"key":%s,"seq":%s,"type":%q}`+"\n", key, f[1], f[2])
	}
	return b.String()
}

func eventsFile(t *testing.T, specs ...string) string {
	return write(t, "events.jsonl", lines(specs...))
}

func sqliteURL(t *testing.T) string { return "sqlite:" + filepath.Join(t.TempDir(), "inorder.db") }

// onEachStore runs test with the URL of a migrated, empty store of each kind.
func onEachStore(t *testing.T, test func(t *testing.T, store string)) {
	t.Parallel()
	for name, url := range map[string]func(*testing.T) string{
		"sqlite":   func(t *testing.T) string { return "sqlite:" + testenv.SQLiteFile(t, "inorder.db") },
		"postgres": func(t *testing.T) string { return testenv.MigratedPostgresURL(t, "") },
		"mysql":    func(t *testing.T) string { return testenv.MySQLURL(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := url(t)
			newShell(t, "", orders).ok("migrate", "--store", store)
			test(t, store)
		})
	}
}

// broker starts a fake with the topics orders and users, and returns its setting.
func broker(t *testing.T) string {
	cluster, err := fakekafka.Start(3, "orders", "users")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	return fmt.Sprintf("kafka: {brokers: [%q], group: test}\n", cluster.Addr)
}

type buffer struct {
	mu sync.Mutex
	b  bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.b.String()
}

// process is a command that has been started.
type process struct {
	*testing.T
	args           []string
	stdout, stderr buffer
	interrupt      context.CancelFunc
	done           chan struct{}
	code           int
}

func (s shell) start(stdin io.Reader, args ...string) *process {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	p := &process{T: s.T, args: args, interrupt: cancel, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.code = newApp(stdin, &p.stdout, &p.stderr).execute(ctx, append([]string{"-c", s.config}, args...))
	}()
	s.Cleanup(func() { cancel(); <-p.done })
	return p
}

func (p *process) exits(code int) *process {
	p.Helper()
	if <-p.done; p.code != code {
		p.Fatalf("%q: exit code %d, want %d\n%s%s", p.args, p.code, code, &p.stdout, &p.stderr)
	}
	return p
}

// pipe runs a command that must succeed, and returns its results.
func (s shell) pipe(stdin string, args ...string) string {
	s.Helper()
	return s.start(strings.NewReader(stdin), args...).exits(exitDone).stdout.String()
}

func (s shell) ok(args ...string) string {
	s.Helper()
	return s.pipe("", args...)
}

// fails runs a command that must end with a code, and returns its messages.
func (s shell) fails(code int, args ...string) string {
	s.Helper()
	return s.start(strings.NewReader(""), args...).exits(code).stderr.String()
}

// has checks for each of the parts, whatever the width of columns.
func (s shell) has(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), part) {
			s.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (s shell) equal(got, want any) {
	s.Helper()
	if !reflect.DeepEqual(got, want) {
		s.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func parse[T any](s shell, text string) (v T) {
	s.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		s.Fatalf("%v in:\n%s", err, text)
	}
	return v
}

// standings returns each entity's "STATE SEQ".
func (s shell) standings(args ...string) map[string]string {
	s.Helper()
	all := map[string]string{}
	for line := range strings.Lines(s.ok(append([]string{"export", "entities"}, args...)...)) {
		row := parse[map[string]any](s, line)
		all[fmt.Sprint(row["key"])] = fmt.Sprint(row["state"], " ", row["seq"])
	}
	return all
}

func (s shell) eventually(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("timed out waiting for %s", what)
		}
	}
}

func (s shell) reaches(key, want string) {
	s.Helper()
	s.eventually(key+" to be "+want, func() bool { return s.standings()[key] == want })
}
