package main

import (
	"iter"
	"math/rand/v2"
	"strconv"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/statemachine"
)

const (
	mainTopic = "doors"
	// sideTopic takes a few events past their entities' partitions, and so to
	// another process.
	sideTopic = "doors-side"
	// lifeLength is the number of events that each entity has.
	lifeLength = 10
	// cohort is how many entities are interleaved before the next ones start.
	cohort = 2000
	// Every emitEvery-th event of an entity emits a message to outboxTopic. Many
	// entities share each of its keys, so a message's number depends on timing.
	outboxTopic = "tallies"
	emitEvery   = 5
	tallies     = 256
)

var door = config.Machine{Name: "door", Topics: []string{mainTopic, sideTopic}, Initial: "closed",
	Transitions: []statemachine.Transition{
		{Event: "open", From: []string{"closed"}, To: "opened"},
		{Event: "close", From: []string{"opened"}, To: "closed"},
		{Event: "knock", From: []string{"closed"}, To: "closed"},
	}}

// tally is the machine that consumes the outbox.
var tally = config.Machine{Name: "tally", Topics: []string{outboxTopic}, Initial: "counting",
	Transitions: []statemachine.Transition{{Event: "count", From: []string{"counting"}, To: "counting"}}}

// event names one event of one entity.
type event struct{ entity, seq int }

// eventOf reads the key and number of a record from newRecord.
func eventOf(key, seq []byte) (e event) {
	e.entity, _ = strconv.Atoi(string(key))
	e.seq, _ = strconv.Atoi(string(seq))
	return e
}

func (e event) emits() bool { return (e.entity+e.seq)%emitEvery == 0 }
func (e event) tally() int  { return e.entity % tallies }
func (e event) bit() uint16 { return 1 << (e.seq - 1) }

// eventSet has a bit for each event of each entity.
type eventSet []uint16

func (s eventSet) add(e event)      { s[e.entity] |= e.bit() }
func (s eventSet) has(e event) bool { return s[e.entity]&e.bit() != 0 }

// step is what an event does to its entity.
type step struct {
	kind, from, to string
	rejected       bool
}

// workload is a set of events that a seed determines.
type workload struct {
	seed     uint64
	entities int
}

func newWorkload(seed uint64, events int) workload {
	return workload{seed, (events + lifeLength - 1) / lifeLength}
}

func (w workload) events() int { return w.entities * lifeLength }

func (w workload) messages() int { return w.entities * (lifeLength / emitEvery) }

func (w workload) newSet() eventSet { return make(eventSet, w.entities) }

func (w workload) has(e event) bool {
	return e.entity >= 0 && e.entity < w.entities && e.seq >= 1 && e.seq <= lifeLength
}

// roll returns the same random number for an event in every process.
func (w workload) roll(e event, purpose uint64) uint64 {
	return rand.NewPCG(w.seed<<8|purpose, uint64(e.entity)<<16^uint64(e.seq)*0x9e3779b97f4a7c15).Uint64()
}

const (
	forKind = iota
	forHandler
	forAmount
)

// step is the model of the door, which shares no code with the library. One
// event in 200 is illegal.
func (w workload) step(e event) (s step) {
	s.to = "closed"
	for seq := 1; seq <= e.seq; seq++ {
		state, roll := s.to, w.roll(event{e.entity, seq}, forKind)%200
		switch {
		case roll == 0 && state == "closed":
			s = step{"close", state, state, true}
		case roll == 0:
			s = step{"open", state, state, true}
		case state == "opened":
			s = step{"close", state, "closed", false}
		case roll < 50:
			s = step{"knock", state, state, false}
		default:
			s = step{"open", state, "opened", false}
		}
	}
	return s
}

func (w workload) inOrder() iter.Seq[event] {
	return func(yield func(event) bool) {
		for first := 0; first < w.entities; first += cohort {
			for seq := 1; seq <= lifeLength; seq++ {
				for entity := first; entity < min(first+cohort, w.entities); entity++ {
					if !yield(event{entity, seq}) {
						return
					}
				}
			}
		}
	}
}

// records yields each record with the number of events begun so far. In every
// hundred, one event is late and one comes twice; half of those copies, and of
// the late ones, take the side topic.
func (w workload) records() iter.Seq2[int, stream.Record] {
	return func(yield func(int, stream.Record) bool) {
		random, due, n := rand.New(rand.NewPCG(w.seed, 0)), map[int][]stream.Record{}, 0
		for e := range w.inOrder() {
			n++
			r, fate := newRecord(e, w.step(e).kind), random.IntN(100)
			if fate != 0 {
				due[n] = append(due[n], r)
			}
			if fate <= 1 {
				r.Partition.Topic = door.Topics[random.IntN(2)]
				at := min(n+random.IntN(3*cohort), w.events())
				due[at] = append(due[at], r)
			}
			for _, r := range due[n] {
				if !yield(n, r) {
					return
				}
			}
			delete(due, n)
		}
	}
}

func newRecord(e event, kind string) stream.Record {
	return stream.Record{
		Partition: stream.Partition{Topic: mainTopic}, Key: []byte(strconv.Itoa(e.entity)), Value: []byte("{}"),
		Headers: []stream.Header{{Name: "seq", Value: []byte(strconv.Itoa(e.seq))}, {Name: "type", Value: []byte(kind)}},
	}
}
