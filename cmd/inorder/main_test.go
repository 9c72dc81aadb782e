package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestWrongUsage(t *testing.T) {
	s := newShell(t, "store: "+sqliteURL(t), orders+users)
	for line, want := range map[string]string{
		"chek":                           `did you mean "check"`,
		"check --nope":                   "--nope",
		"check --machine nobody":         "nobody",
		"graph":                          "--machine",
		"graph --format png":             "png",
		"export things":                  "things",
		"replay":                         "<events>",
		"replay -":                       "--machine",
		"publish -":                      "--topic: orders, users",
		"explain":                        "key",
		"explain a --key-base64 YQ==":    "not both",
		"skip":                           "either a key",
		"skip a --state new":             "either a key",
		"retry a --dry-run --wait":       "can't be used together",
		"prune":                          "--older-than",
		"prune --older-than 30":          "30d",
		"run --until-idle=-1s":           "length of time",
		"status --store oracle://x":      "postgres://",
		"status --schema s":              "SQLite",
		"migrate --print --rebind":       "can't be used together",
		"replay - --compare x --store y": "--store",
	} {
		s.has(s.fails(exitUsage, strings.Fields(line)...), want)
	}
	var stdout, stderr buffer
	s.equal(newApp(nil, &stdout, &stderr).execute(t.Context(), nil), exitUsage)
	s.has(stderr.String(), "Usage:")
	s.equal(stdout.String(), "")
}

func TestHelpAndVersionRunNothing(t *testing.T) {
	s := shell{t, "absent.yaml"}
	s.has(s.ok("--version"), "inorder ")
	s.has(s.ok("skip", "--help"), "running consumer", "--dry-run", "--store")
	s.has(s.ok("--help"), "replay")
	s.has(s.fails(exitFailed, "check"), "absent.yaml", "-c FILE")
}

func TestCheckAndGraphNeedNoServer(t *testing.T) {
	s := newShell(t, "store: ${INORDER_TEST_UNSET}", orders+users)
	s.has(s.ok("check"), "is valid", "machine order: 4 states, 4 event types, mode dense", "machine user")
	s.has(s.ok("--machine", "user", "graph"), "stateDiagram", "member")
	s.has(s.ok("graph", "--format", "dot", "--machine", "order"), "digraph", "shipped")
	s.has(s.fails(exitFailed, "check", "--live"), "INORDER_TEST_UNSET")
	s.has(newShell(t, "", orders+"    on_ilegal: hold").fails(exitFailed, "check"), "inorder.yaml:12:", "on_ilegal")
}

func TestCheckFindsStatesThatAreGone(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "store: "+store, orders)
		s.pipe("key,state\na,shipped\nb,shipped\nc,paid\n", "import", "-")
		s.has(s.ok("check", "--live"), "declared state")
		changed := newShell(t, "", strings.ReplaceAll(orders, "shipped", "sent"))
		changed.ok("check")
		refused := changed.start(nil, "check", "--store", store).exits(exitFailed)
		s.has(refused.stdout.String(), `"shipped" is gone, and has 2 entities`)
		s.has(refused.stderr.String(), "in retired", "in renamed.states")
		for _, advised := range []string{
			"    renamed: {states: {shipped: sent}}", "    retired: shipped", "      - {event: ship, from: shipped, to: sent}\n    retired: shipped",
		} {
			s.has(newShell(t, "", strings.ReplaceAll(orders, "shipped", "sent")+advised).ok("check", "--store", store), "declared state")
		}
	})
}

func TestMistypedPathIsLeftAlone(t *testing.T) {
	absent, empty := filepath.Join(t.TempDir(), "typo.db"), write(t, "empty.db", "")
	s := newShell(t, "", orders)
	for _, line := range []string{"status", "check", "export parked", "explain a", "skip a", "prune --older-than 1d", "migrate --rebind"} {
		s.has(s.fails(exitFailed, append(strings.Fields(line), "--store", "sqlite:"+absent)...), "no store at")
		s.has(s.fails(exitFailed, append(strings.Fields(line), "--store", "sqlite:"+empty)...), "none of inorder's tables")
	}
	if _, err := os.Stat(absent); err == nil {
		t.Error("the file was created")
	}
	if content, err := os.ReadFile(empty); err != nil || len(content) > 0 {
		t.Errorf("the empty file now has %d bytes: %v", len(content), err)
	}
}

func closedAddr(t *testing.T) string {
	port, err := testenv.FreePort()
	testenv.Check(t, err)
	return testenv.Addr(port)
}

func TestPasswordsStayHidden(t *testing.T) {
	addr := closedAddr(t)
	for _, url := range []string{
		"postgres://u:hunter2@" + addr + "/db", "postgres://u:x@hunter2@" + addr + "/db",
		"postgres://u:12/hunter2@" + addr + "/db", "postgres://u:hunter2?x@" + addr + "/db",
		"postgres://u:hunter2#x@" + addr + "/db", "postgres://u:hunter2%zz@" + addr + "/db",
		"postgres://u:hunter2@" + addr + "x/db", "postgres://u:hunter2@" + addr + "/db?sslmode=maybe",
		"postgres://u@" + addr + "/db?password=x&hunter2", "postgres://u:hunter2/db",
		"postgres:/u:hunter2@" + addr, "mysql://u:hunter2@" + addr, "host=127.0.0.1 password=hunter2",
		"mysql://u:hunter2@" + addr + "/db", "mysql://u:12/hunter2@" + addr + "/db", "mysql://u:hunter2?x@" + addr + "/db",
		"mysql://u:hunter2@tcp(" + addr + ")/db", "mysql://u@" + addr + "/db?password=hunter2", "mysql://u:hunter2@" + addr + "/db?tls=maybe",
	} {
		for _, p := range []*process{
			newShell(t, "", orders).start(nil, "status", "--store", url),
			newShell(t, "store: '"+url+"'", orders).start(nil, "migrate"),
			newShell(t, "", orders).start(nil, "status", url),
			newShell(t, "", orders).start(nil, "status", "--stoer="+url),
		} {
			<-p.done
			if said := p.stdout.String() + p.stderr.String(); p.code == exitDone || strings.Contains(said, "hunter2") {
				t.Errorf("%q: exit code %d, and said %s", p.args, p.code, said)
			}
		}
	}
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	url := testenv.PostgresURL(t)
	s := newShell(t, "store: "+url, orders)
	file := eventsFile(t, "a 1 create")
	s.has(s.fails(exitFailed, "replay", file, "--store", url), "inorder migrate")
	s.has(s.ok("migrate", "--print", "--schema", "My Shop"), `CREATE SCHEMA IF NOT EXISTS "My Shop"`, "CREATE TABLE inorder_entities", "COMMIT;")
	s.has(s.ok("migrate", "--print", "--store", "sqlite:x"), "WITHOUT ROWID")
	for range 2 {
		s.ok("migrate", "--schema", "My Shop")
	}
	s.has(s.fails(exitFailed, "status"), "inorder migrate")
	s.ok("replay", file, "--store", url, "--schema", "My Shop")
	s.equal(s.standings("--schema", "My Shop"), map[string]string{"a": "created 1"})
}

func TestRebind(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		file := eventsFile(t, "a 1 create")
		newShell(t, "", orders).ok("replay", file, "--store", store)
		s := newShell(t, "store: "+store, orders+"    sequence: {mode: increasing}")
		s.has(s.fails(exitFailed, "replay", file, "--store", store), "--rebind")
		s.ok("migrate", "--rebind", "--machine", "order")
		s.ok("replay", file, "--store", store)
	})
}

type fullDisk struct{}

func (fullDisk) Write([]byte) (int, error) { return 0, errors.New("no space left") }

func TestLostResultsAreAFailure(t *testing.T) {
	s := newShell(t, "", orders)
	for _, command := range []string{"check", "graph"} {
		var stderr buffer
		s.equal(newApp(nil, fullDisk{}, &stderr).execute(t.Context(), []string{command, "-c", s.config}), exitFailed)
		s.equal(stderr.String(), "inorder: no space left\n")
	}
}

func TestDuration(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"2s": 2 * time.Second, "0": 0, "30d": 30 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour,
		"30": -1, "d": -1, "-1d": -1, "-1s": -1, "1d-1h": -1, "1d1": -1, "999999d": -1, "99999d2000000h": -1, "": -1,
	} {
		got := duration(-1)
		if err := got.UnmarshalText([]byte(text)); time.Duration(got) != want || (err != nil) != (want < 0) {
			t.Errorf("%q: got %v, %v", text, time.Duration(got), err)
		}
	}
}

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := shell{T: t}
		show := func(m *messages, d time.Duration) {
			stop := m.progress(func() string { return "working" })
			time.Sleep(d)
			_, _ = io.WriteString(m, "warning\n")
			stop()
		}
		var short, long, terminal buffer
		show(newMessages(&short), time.Second)
		s.equal(short.String(), "warning\n")
		show(newMessages(&long), time.Minute+time.Second)
		s.equal(long.String(), "working\nwarning\n")
		show(&messages{w: &terminal, terminal: true, every: time.Second}, 2500*time.Millisecond)
		s.equal(terminal.String(), "working"+eraseLine+"working"+eraseLine+"warning\n")
	})
}

func TestPrintableJSONTakesSplitCharacters(t *testing.T) {
	var got buffer
	w := &printableJSON{w: &got}
	for _, b := range []byte("\"é\u009b\u202e\x7f\U000e0001😀\"\n") {
		if _, err := w.Write([]byte{b}); err != nil {
			t.Fatal(err)
		}
	}
	shell{T: t}.equal(got.String(), `"é\u009b\u202e\u007f\udb40\udc01😀"`+"\n")
}
