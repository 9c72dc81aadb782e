package main

import "testing"

func TestPositionsOfAnyBytesSurviveARestart(t *testing.T) {
	const machine = `
  - name: log
    sequence: {mode: increasing}
    fields: {seq: {all: [body.file | text, body.seq]}}`
	line := func(file, seq string) string {
		return `{"key":"k","type":"put","file":"` + file + `","seq":` + seq + "}\n"
	}
	first, huge := line(`a\u0000`, "7"), line(`a\u0000`, "18446744073709551616")
	onEachStore(t, func(t *testing.T, store string) {
		s := newShell(t, "", machine)
		replay := func(input string) tally {
			return parse[ending](s, s.pipe(input, "replay", "-", "--store", store, "--json")).tally
		}
		s.equal(replay(first+huge), tally{Applied: 2, Violations: counts{}})
		s.equal(replay(first+line(`a\u0000`, "8")+line("a", "9")+line("b", "0")+huge),
			tally{Applied: 1, Duplicate: 2, Rejected: 2, Violations: counts{"stale": 2}})
	})
}
