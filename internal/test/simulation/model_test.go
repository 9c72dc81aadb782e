package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

const (
	topic      = "doors"
	partitions = 3
)

// moves is the model's own copy of the machine. "knock" has no handler, and
// "note" is ignored.
var moves = map[[2]string]string{
	{"shut", "open"}: "ajar", {"ajar", "close"}: "shut", {"shut", "knock"}: "shut", {"ajar", "knock"}: "ajar",
}

func declare(mode sequence.Mode) config.Machine {
	return config.Machine{
		Name: "door", Topics: []string{topic}, Initial: "shut", Ignore: []string{"note"},
		Transitions: []statemachine.Transition{
			{Event: "open", From: []string{"shut"}, To: "ajar"},
			{Event: "close", From: []string{"ajar"}, To: "shut"},
			{Event: "knock", From: []string{"shut"}, To: "shut"},
			{Event: "knock", From: []string{"ajar"}, To: "ajar"},
		},
		Fields:   config.Fields{ID: []string{"body.id"}},
		Sequence: config.Sequence{Mode: mode},
	}
}

// event is what a producer meant. Its fate is what its handler will make of it.
type event struct {
	Key  string `json:"key"`
	N    int    `json:"n"` // from 1, in the entity's order
	Type string `json:"type"`
	Fate string `json:"fate"` // "", "reject", "miss" or "poison"
}

func (e event) id() string { return fmt.Sprintf("%s/%d", e.Key, e.N) }

// sent is a record and where it goes.
type sent struct {
	event
	record    stream.Record
	partition int
	order     float64
}

// script is a seed's traffic and the only acceptable result.
type script struct {
	records []sent
	// history and effects hold each entity's rows in order.
	history, effects map[string][]string
	outcomes         map[string]int64
	parked           int
	malformed        int
}

func newScript(rng *rand.Rand, mode sequence.Mode, hooked bool) *script {
	s := &script{history: map[string][]string{}, effects: map[string][]string{}, outcomes: map[string]int64{}}
	for k := range 2 + rng.IntN(4) {
		key, state, stuck := fmt.Sprint("k", k), "shut", false
		home, start := rng.IntN(partitions), rng.Float64()*4
		for n := range 1 + rng.IntN(12) {
			e := invent(rng, key, n+1, state)
			if mode == sequence.Dense && rng.IntN(80) == 0 {
				stuck = true // it is lost
				continue
			}
			s.send(rng, mode, e, home, start+float64(n))
			next, legal := moves[[2]string{state, e.Type}]
			if stuck = stuck || legal && e.Fate == "poison"; stuck {
				s.parked++
				continue
			}
			outcome := "applied"
			switch {
			case e.Type == "note":
				outcome = "ignored"
			case !legal || e.Fate != "":
				if outcome = "rejected"; hooked {
					s.effects[key] = append(s.effects[key], fmt.Sprint(e.N, " compensated"))
				}
			default:
				if state = next; e.Type != "knock" {
					s.effects[key] = append(s.effects[key], fmt.Sprint(e.N, " ", e.Type))
				}
			}
			s.history[key] = append(s.history[key], fmt.Sprint(e.Type, " ", outcome, " ", state))
			s.outcomes[outcome]++
		}
	}
	for s.malformed = 0; rng.IntN(3) == 0; s.malformed++ {
		s.records = append(s.records, sent{record: stream.Record{Value: []byte("{")}, partition: rng.IntN(partitions), order: rng.Float64() * 12})
	}
	slices.SortStableFunc(s.records, func(a, b sent) int { return int(1e6*a.order) - int(1e6*b.order) })
	return s
}

func invent(rng *rand.Rand, key string, n int, state string) event {
	e := event{Key: key, N: n, Type: map[string]string{"shut": "open", "ajar": "close"}[state]}
	if rng.IntN(3) == 0 {
		e.Type = []string{"open", "close", "knock", "knock", "note"}[rng.IntN(5)]
	}
	if roll := rng.IntN(60); (e.Type == "open" || e.Type == "close") && roll < 7 {
		e.Fate = []string{"reject", "miss", "reject", "miss", "reject", "miss", "poison"}[roll]
	}
	return e
}

// send publishes e once or more. Only dense numbers can put right an event that
// is late, or on another partition.
func (s *script) send(rng *rand.Rand, mode sequence.Mode, e event, home int, order float64) {
	seq := e.N
	if mode == sequence.Increasing {
		seq = e.N / 2 * 10 // sparse, with ties
	}
	body := fmt.Appendf(nil, `{"key":%q,"n":%d,"seq":%d,"id":%q,"type":%q,"fate":%q}`, e.Key, e.N, seq, e.id(), e.Type, e.Fate)
	for copies := 0; copies == 0 || rng.IntN(5) == 0; copies++ {
		r := sent{event: e, record: stream.Record{Key: []byte(e.Key), Value: body}, partition: home, order: order}
		if copies > 0 || mode == sequence.Dense && rng.IntN(4) == 0 {
			r.order += rng.Float64() * 6
		}
		if mode == sequence.Dense && rng.IntN(2) == 0 {
			r.partition = rng.IntN(partitions)
		}
		s.records = append(s.records, r)
	}
}
