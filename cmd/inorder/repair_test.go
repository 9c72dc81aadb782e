package main

import (
	"fmt"
	"strings"
	"testing"
	"unicode"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

// follow runs the command that explain offers first.
func (s shell) follow(action string, key ...string) {
	s.Helper()
	x := parse[admin.Explanation](s, s.ok(append([]string{"explain", "--json"}, key...)...))
	if len(x.Remedies) == 0 || x.Remedies[0].Action != action {
		s.Fatalf("want %s first, got %+v", action, x.Remedies)
	}
	command := x.Remedies[0].Command
	s.has(s.ok(append([]string{"explain"}, key...)...), command)
	args, sameConfig := strings.CutPrefix(command, "inorder -c "+words.Shell(s.config))
	s.equal(sameConfig, true)
	s.has(s.ok(append(strings.Fields(args), "--wait", "--note", "ticket 7")...), "1 done", "may be held again", "explain KEY")
}

func TestFromStatusToDrained(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, broker(t)+"store: "+store, orders+"    sequence: {gap_timeout: 50ms}")
		s.start(nil, "run")
		s.pipe(lines("lost 1 create", "lost 3 pay", "odd 1 create", "odd 2 refund", "odd 3 pay",
			"restarted 1 create", "restarted 2 touch", "restarted 1 pay"), "publish", "-")
		s.eventually("the trouble", func() bool {
			now := parse[status](s, s.ok("status", "--json"))
			return now.Parked == 3 && now.Rejected == 1 && now.Waits["gap_timeout"] == 1
		})
		s.has(s.ok("status"), "needs attention", "lost created", "odd created", "inorder skip", "inorder reset")
		s.has(s.ok("explain", "lost", "--show-payloads"), "order lost: created at 1", "new -> created", `"type":"pay"`)
		s.equal(strings.Contains(s.ok("explain", "lost"), `"type":"pay"`), false)

		s.follow("skip", "lost")
		s.reaches("lost", "paid 3")
		s.follow("skip", "odd")
		s.reaches("odd", "paid 3")
		s.follow("reset", "restarted")
		s.reaches("restarted", "paid 1")
		s.has(s.ok("status", "--store-only"), "parked 0", "Nothing needs attention")
		s.equal(strings.Count(s.ok("export", "repairs"), "ticket 7"), 3)
		s.has(s.fails(exitFailed, "skip", "lost"), "nothing to do")
		s.has(s.fails(exitFailed, "explain", "nobody"), "no such entity")
	})
}

func TestBulkRepairWaitsForAConsumer(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		settings := broker(t) + "store: " + store
		s := newShell(t, settings, orders)
		s.ok("replay", "--store", store, eventsFile(t, "a 1 create", "a 2 ship", "b 1 create", "b 2 ship", "c 1 ship"))
		bulk := []string{"retry", "--reason", "illegal_transition", "--state", "created", "--type", "ship"}
		s.has(s.ok(append(bulk, "--dry-run")...), "Would request retry for 2 entities")
		s.equal(s.ok("export", "repairs"), "")
		s.has(s.ok("retry", "--state", "paid"), "No entity matches")
		s.has(s.fails(exitUsage, "retry", "--reason", "because"), "because")
		s.has(s.ok(bulk...), "running consumer")
		s.has(s.fails(exitFailed, append(bulk, "--wait", "--timeout", "100ms")...), "is a consumer running?")
		s.equal(parse[repaired](s, s.ok(append(bulk, "--json")...)).AlreadyPending, int64(2))

		newShell(t, settings, orders+"      - {event: ship, from: created, to: shipped}").ok("run", "--until-idle", "1s")
		s.equal(s.standings(), map[string]string{"a": "shipped 2", "b": "shipped 2", "c": "new 1"})
	})
}

func TestHostileAndBinaryKeys(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, broker(t)+"store: "+store, orders)
		const key = "\x1b[2J\u009b\u202e\r"
		input := `{"key":"\u001b[2J\u009b\u202e\r","seq":1,"type":"\u001b]0;x\u0007"}` + "\n" + `{"key":"` + "\xff\xfe" + `","seq":2,"type":"create"}`
		p := s.start(strings.NewReader(input), "replay", "-", "--store", store).exits(exitDone)
		for _, said := range []string{
			p.stderr.String(), s.ok("status"), s.ok("status", "--json"), s.ok("explain", key, "--show-payloads"), s.ok("export", "parked"),
			s.ok("skip", key, "--dry-run"), s.fails(exitFailed, "explain", key+"x"), s.fails(exitUsage, "status", key),
		} {
			if strings.ContainsFunc(said, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) {
				t.Errorf("unprintable: %q", said)
			}
		}
		s.equal(s.standings()[key], "new <nil>")
		s.has(s.ok("status"), "--key-base64 //4=")
		s.start(nil, "run")
		s.follow("skip", "--key-base64", "//4=")
	})
}

func TestImportThenConsume(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "store: "+store, orders)
		bad := write(t, "bad.csv", "key,state,seq\na,created,4\nb,settled,2\n")
		s.has(s.fails(exitFailed, "import", bad), "bad.csv:3:", "settled", "nothing was imported")
		s.equal(s.standings(), map[string]string{})

		sheet := write(t, "sheet.csv", "\ufeffKey;State;Seq\r\na;created;4\r\nb;paid;\r\n")
		s.has(s.ok("import", sheet), "Created 2 entities")
		s.ok("replay", "--store", store, eventsFile(t, "a 4 touch", "a 5 pay", "b 9 ship"))
		s.equal(parse[admin.Imported](s, s.ok("import", sheet, "--json")), admin.Imported{Unchanged: 2})
		want := map[string]string{"a": "paid 5", "b": "shipped 9"}
		s.equal(s.standings(), want)

		copied := sqliteURL(t)
		s.pipe(s.ok("export", "entities"), "import", "-", "--store", copied)
		s.equal(s.standings("--store", copied), want)
	})
}

func TestPrune(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "store: "+store, orders)
		s.ok("replay", "--store", store, eventsFile(t, "a 2 pay", "a 1 create"))
		rows := func() string {
			return fmt.Sprint(strings.Count(s.ok("export", "history"), "\n"), strings.Count(s.ok("export", "violations"), "\n"))
		}
		s.has(s.ok("prune", "--older-than", "30d"), "Removed 0 history rows")
		s.has(s.ok("prune", "--older-than", "1us", "--dry-run"), "Would remove 2 history rows and 1 violation")
		s.equal(rows(), "2 1")
		s.fails(exitUsage, "prune", "--older-than", "0")
		s.ok("prune", "--older-than", "1us")
		s.equal(rows(), "0 0")
		s.equal(s.standings(), map[string]string{"a": "paid 2"})
	})
}

func TestRetryOfRecordsThatStayMalformedSaysThatItTried(t *testing.T) {
	t.Parallel()
	s := newShell(t, broker(t)+"store: "+sqliteURL(t), orders)
	s.pipe(`{"key":"a","type":"create"}`, "publish", "-")
	s.ok("run", "--until-idle", "1ms")
	s.start(nil, "run")
	s.has(s.ok("retry", "--reason", "malformed", "--wait"), "has tried the malformed records again", "export rejected")
	s.has(s.ok("export", "rejected"), `"cause":`)
}
