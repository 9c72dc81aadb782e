package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type counts = map[string]int64

func TestReplay(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		own := filepath.Join(t.TempDir(), "own.db")
		s := newShell(t, "store: sqlite:"+own, orders)
		input := lines("a 1 create", "a 3 ship", "a 2 pay", "a 2 pay", "b 1 create", "b 2 note", "b 3 ship", "c 2 pay") + "oops\n"
		want := parse[any](s, `{"applied": 4, "ignored": 1, "duplicate": 1, "rejected": 1, "malformed": 1, "parked": 1,
			"entities": 3, "states": {"shipped": 1, "created": 1, "new": 1}, "violations": {"gap": 2, "illegal_transition": 1}}`)
		s.equal(parse[any](s, s.pipe(input, "replay", "-", "--json")), want)
		s.equal(parse[any](s, s.pipe(input, "--store", store, "replay", "--json", "-")), want)
		s.has(s.pipe(input, "replay", "-"), "applied 4", "parked 1", "shipped 1", "gap 2")
		if _, err := os.Stat(own); err == nil {
			t.Error("the file's own store was created")
		}
		s.equal(s.standings("--store", store), map[string]string{"a": "shipped 3", "b": "created 3", "c": "new <nil>"})
		for table, rows := range map[string]int{"history": 6, "parked": 1, "rejected": 2, "violations": 3, "repairs": 0} {
			s.equal(strings.Count(s.ok("export", table, "--store", store), "\n"), rows)
		}
		s.equal(parse[ending](s, s.pipe(input, "--store", store, "replay", "--json", "-")).tally, tally{Duplicate: 8, Violations: counts{}})
	})
}

func TestReplayLeavesNoFiles(t *testing.T) {
	s, tmp := newShell(t, "", orders), t.TempDir()
	file := write(t, "array.json", "[\n")
	t.Setenv("TMPDIR", tmp)
	left := func() []string {
		names, _ := filepath.Glob(filepath.Join(tmp, "inorder-*"))
		return names
	}
	s.pipe(lines("a 1 create"), "replay", "-", "--compare", s.config)
	s.has(s.fails(exitFailed, "replay", file), "inorder: "+file+":1: the file is one JSON array")

	stdin, producer := io.Pipe()
	defer producer.Close()
	p := s.start(stdin, "replay", "-")
	_, _ = io.WriteString(producer, lines("a 1 create"))
	s.equal(len(left()), 1)
	p.interrupt()
	s.has(p.exits(exitFailed).stderr.String(), "interrupted")
	s.equal(p.stdout.String(), "")
	s.equal(len(left()), 0)
}

func TestReplayTellsUnnumberedFilesApart(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "", orders+"    sequence: {mode: arrival}")
		replay := func(content string) tally {
			return parse[ending](s, s.ok("replay", "--json", "--store", store, write(t, "same-name.jsonl", content))).tally
		}
		first, second := lines("a 0 create", "a 0 touch", "a 0 touch"), lines("b 0 create", "a 0 touch")
		s.equal(replay(first), tally{Applied: 3, Violations: counts{}})
		s.equal(replay(second), tally{Applied: 2, Violations: counts{}})
		s.equal(replay("\n"+strings.ReplaceAll(first, "\n", "\r\n")), tally{Duplicate: 3, Violations: counts{}})
		s.equal(parse[ending](s, s.pipe(second, "replay", "-", "--json", "--store", store)).Duplicate, int64(2))
	})
}

func TestReplayOfAGrownFileAppliesOnlyItsNewLines(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		s, log := newShell(t, "", orders+"    sequence: {mode: arrival}"), lines("a 0 create", "a 0 touch")
		replay := func(content string, applied, duplicate int64) {
			t.Helper()
			s.equal(parse[ending](s, s.pipe(content, "replay", "-", "--json", "--store", store)).tally,
				tally{Applied: applied, Duplicate: duplicate, Violations: counts{}})
		}
		replay(log, 2, 0)
		log += lines("a 0 touch", "b 0 create")
		replay(log, 2, 2)
		replay(log+lines("a 0 touch"), 1, 4)
		replay(log, 0, 4)

		// Two days' files may begin alike by chance.
		replay(lines("a 0 touch", "b 0 touch"), 2, 0)
		replay(lines("a 0 touch", "c 0 create"), 2, 0)
	})
}

// Stores know the lines of a file by these offsets, so they must never change.
func TestReplayGivesAFileTheSameOffsetsForEver(t *testing.T) {
	s, store := newShell(t, "", orders+"    sequence: {mode: arrival}"), "sqlite:"+filepath.Join(t.TempDir(), "db")
	s.pipe(`{"key":"a","type":"pay"}`, "replay", "-", "--store", store)
	s.has(s.ok("export", "rejected", "--store", store), `"topic":"replay","partition":0,"offset":1500398800000000001,`)
}

func envelope(topic string, offset int, key, payload string) string {
	return fmt.Sprintf(`{"topic":%q,"partition":0,"offset":%d,"key":%q,"payload":%q}`+"\n", topic, offset, key, payload)
}

func TestReplayRoutesEnvelopesByTopic(t *testing.T) {
	s := newShell(t, "", orders+users)
	input := envelope("orders", 0, "a", `{"seq":1,"type":"create"}`) + envelope("users", 0, "a", `{"seq":1,"type":"join"}`)
	all := parse[ending](s, s.pipe(input, "replay", "-", "--envelope", "--json"))
	s.equal(all.States, counts{"created": 1, "member": 1})
	s.equal(all.Machines["user"].States, counts{"member": 1})
	one := parse[ending](s, s.pipe(input, "replay", "-", "--envelope", "--json", "--machine", "user"))
	s.equal(one, all.Machines["user"])
	s.has(s.pipe(input, "replay", "-", "--envelope", "--machine", "user", "--compare", s.config), "0 entities end differently")
	stray := write(t, "dump", input+envelope("other", 0, "a", "{}"))
	s.has(s.fails(exitFailed, "replay", stray, "--envelope"), `dump:3: topic "other" feeds no machine`)
}

func TestCompare(t *testing.T) {
	s := newShell(t, "", orders)
	other := newShell(t, "", orders+"      - {event: ship, from: created, to: shipped}\n    on_illegal: hold").config
	input := lines("a 1 create", "a 2 ship", "b 1 create", "c 1 pay")
	got := parse[comparison](s, s.pipe(input, "replay", "-", "--compare", other, "--json"))
	s.equal([]int64{got.Before.Rejected, got.After.Rejected, got.Different}, []int64{2, 0, 2})
	s.equal(got.Entities[0].After, &standing{State: "shipped", Seq: new(int64(2))})
	s.has(s.pipe(input, "replay", "-", "--compare", other), "applied 2 3 +1", "state created 2 1 -1", "2 entities end differently",
		"a created at 2 -> shipped at 2", "c new at 1 -> new, 1 parked")

	renamed := newShell(t, "", strings.ReplaceAll(orders, "created", "open")+"    renamed: {states: {created: open}}").config
	s.has(s.pipe(input, "replay", "-", "--compare", renamed), "0 entities end differently")

	rekeyed := newShell(t, "", orders+"    fields: {key: body.type}").config
	s.has(s.pipe(lines("a 1 create"), "replay", "-", "--compare", rekeyed), "a created at 1 -> absent", "create absent -> created at 1")
	s.has(s.pipe(input, "replay", "-", "--compare", s.config), "0 entities end differently")
}

func TestReplayKnowsEachRecordsTopic(t *testing.T) {
	s := newShell(t, "", strings.Replace(orders, "[orders]", "[create, touch]", 1)+"    sequence: {mode: arrival}\n    fields: {type: record.topic}")
	store := "sqlite:" + filepath.Join(t.TempDir(), "db")
	replay := func(args ...string) []int64 {
		end := parse[ending](s, s.ok(append([]string{"replay", "--json", "--store", store}, args...)...))
		return []int64{end.Applied, end.Duplicate, end.Entities}
	}
	created, touched := write(t, "create.jsonl", `{"key":"a"}`), write(t, "touch.jsonl", `{"key":"a"}`)
	s.equal(replay(created, touched), []int64{2, 0, 1})
	s.equal(replay(touched, write(t, "touch.jsonl", `{"key":"a","n":2}`)), []int64{1, 1, 1})
	s.equal(replay(write(t, "all.jsonl", `{"topic":"create","key":"b"}`+"\n"+`{"topic":"touch","key":"b"}`)), []int64{2, 0, 2})
	s.equal(replay("--envelope", write(t, "dump", envelope("touch", 1, "b", "{}")+`{"topic":"create","key":"c","payload":{}}`)), []int64{2, 0, 3})
	s.equal(replay("--envelope", write(t, "dump", envelope("touch", 1, "b", "{}"))), []int64{0, 1, 3})
	s.has(s.fails(exitFailed, "replay", write(t, "all.jsonl", `{"key":"a"}`)), `all.jsonl:1: the machine reads record.topic`)
}
