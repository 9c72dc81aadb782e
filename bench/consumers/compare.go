package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/config"
)

// trial is a contender and all that it needs for a run.
type trial struct {
	w         workload
	contender string
	machine   config.Machine
	events    []event
	topic     string // empty if the events are published during the run
	want      rows
}

func (b *bench) prepare(ctx context.Context, w workload, contender string, m config.Machine, events []event) (trial, error) {
	m.Fields, m.Sequence.Mode = envelopes[w.envelope].fields, w.mode
	compiled, err := m.Compile()
	if err != nil {
		return trial{}, err
	}
	events = events[:min(len(events), w.size(contender))]
	t := trial{w: w, contender: contender, machine: m, events: events, want: expect(w, contender, compiled, events)}
	if w.perSecond == 0 {
		t.topic, err = b.topicFor(ctx, w, events)
	}
	return t, err
}

// compare runs every contender once a round, and reverses their order each round.
func (b *bench) compare(ctx context.Context, w workload) (comparison, error) {
	machine, events, err := w.load(b.fines)
	if err != nil {
		return comparison{}, err
	}
	if b.calibrate && slices.Contains(w.field(b.contenders), handWritten) {
		t, err := b.prepare(ctx, w, handWritten, machine, events)
		if err != nil {
			return comparison{}, err
		}
		if w.tuning, err = b.bestTuning(ctx, t); err != nil {
			return comparison{}, err
		}
	}
	c := comparison{w: w, Workload: w.name, Tuning: w.tuning, Runs: map[string][]result{}}
	var trials []trial
	for _, contender := range w.field(b.contenders) {
		t, err := b.prepare(ctx, w, contender, machine, events)
		if err != nil {
			return c, err
		}
		trials = append(trials, t)
	}
	for range b.rounds {
		for _, t := range trials {
			r, err := b.measure(ctx, t)
			if err != nil {
				return c, fmt.Errorf("%s: %w", t.contender, err)
			}
			progress("%-11s %-17s %s", w.name, t.contender, r)
			c.Runs[t.contender] = append(c.Runs[t.contender], r)
		}
		slices.Reverse(trials)
	}
	return c, nil
}

// maxConnections keeps a calibration within what Postgres allows.
const maxConnections = 256

// bestTuning doubles or halves the workers and the pool for as long as that helps.
func (b *bench) bestTuning(ctx context.Context, t trial) (tuning, error) {
	scores := map[tuning]float64{}
	best, previous := t.w.tuning, tuning{}
	for best != previous {
		previous = best
		for _, next := range neighbours(previous, t.w) {
			if _, tried := scores[next]; tried {
				continue
			}
			t.w.tuning = next
			r, err := b.measure(ctx, t)
			if err != nil {
				return best, err
			}
			progress("%-11s %4d workers, %3d connections: %s", t.w.name, next.Workers, next.Pool, r)
			if scores[next] = t.w.score(r); scores[next] > scores[best] {
				best = next
			}
		}
	}
	return best, nil
}

// neighbours starts with t. Workers outnumber connections only where they wait.
func neighbours(t tuning, w workload) []tuning {
	near := []tuning{t, {t.Workers * 2, t.Pool * 2}, {t.Workers / 2, t.Pool / 2}}
	if w.wait > 0 {
		near = []tuning{t, {t.Workers * 2, t.Pool}, {t.Workers / 2, t.Pool}, {t.Workers, t.Pool * 2}, {t.Workers, t.Pool / 2}}
	}
	return slices.DeleteFunc(near, func(n tuning) bool {
		return n.Workers < 1 || n.Pool < 4 || n.Pool*w.processes > maxConnections
	})
}

// score is higher for a better run.
func (w workload) score(r result) float64 {
	if w.perSecond > 0 {
		return 1 / r.LatencyP99Ms
	}
	return r.PerSecond
}
