package main

import (
	"path/filepath"
	"testing"
)

func TestAnotherFormOfSeqOrSourceIsRefused(t *testing.T) {
	t.Parallel()
	const startsAgain = "after a rebind old events would count as new and numbering would start again"
	store := "sqlite:" + filepath.Join(t.TempDir(), "store.db")
	replay := []string{"replay", write(t, "events.jsonl", `{"key":"k","type":"put","seq":7,"n":7,"by":"a"}`+"\n"), "--store", store, "--json"}
	with := func(fields string) shell {
		return newShell(t, "", "\n  - name: log\n    sequence: {mode: increasing}\n    fields: "+fields)
	}
	with("{seq: body.seq}").ok(replay...)
	with("{seq: [body.n, body.seq]}").ok(replay...)
	for fields, want := range map[string]string{
		"{seq: body.seq | text}":           "its seq is read as number, not text",
		"{seq: {all: [body.seq, body.n]}}": "its seq is read as number, not {all: [number, number]}",
		"{source: body.by}":                "its source is read from nowhere, not body.by",
	} {
		s := with(fields)
		s.has(s.fails(1, replay...), want, startsAgain)
	}
	s := with("{seq: body.seq | text, source: body.by}")
	s.ok("migrate", "--rebind", "--store", store)
	s.equal(parse[ending](s, s.ok(replay...)).Applied, int64(1))
	s.equal(parse[ending](s, s.ok(replay...)).Duplicate, int64(1))
	s = with("{source: body.by}")
	s.has(s.fails(1, replay...), "its seq is read as text, not number")
}
