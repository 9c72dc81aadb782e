package console

import (
	"context"
	"math"
	"slices"
	"time"
)

// window is a range of time that the trend can show.
type window struct {
	Name    string
	period  time.Duration
	Periods int
	layout  string
}

var windows = []window{
	{"1h", time.Minute, 60, "15:04"},
	{"24h", 30 * time.Minute, 48, "Jan 2 15:04"},
	{"7d", 3 * time.Hour, 56, "Jan 2 15:04"},
	{"30d", 12 * time.Hour, 60, "Jan 2 15:04"},
}

// earlyEvent is shown only for a machine that defers, or once did.
const earlyEvent = "early_event"

var violationKinds = []struct{ name, meaning string }{
	{"gap", "an event overtook an earlier one"},
	{earlyEvent, "the state does not allow the event yet"},
	{"gap_timeout", "what it waited for did not come in time"},
	{"illegal_transition", "the state forbids the event"},
	{"conflict", "two events under one number"},
	{"stale", "the entity had passed the number"},
	{"unknown_event", "an undeclared event or state"},
	{"partition_change", "the entity changed partition"},
}

// barHeight is that of a series' highest bar. A bar's width is 1.
const barHeight = 30

// trend has a series for each kind of violation, each to its own scale, lest
// gaps that healed dwarf the rare kinds.
type trend struct {
	window
	Windows       []window
	Start, Middle string
	// Since is the start, as a query has it.
	Since  string
	Series []series
}

type series struct {
	Kind, Meaning string
	Total         int64
	Bars          []bar
}

type bar struct {
	X, Y, H int
	Count   int64
	From    string
}

func windowNamed(name string) window {
	return windows[max(0, slices.IndexFunc(windows, func(w window) bool { return w.Name == name }))]
}

func (m *machine) trend(ctx context.Context, w window, now time.Time) (trend, error) {
	start := now.Truncate(w.period).Add(-w.period * time.Duration(w.Periods-1))
	label := func(i int) string { return start.Add(w.period * time.Duration(i)).Format(w.layout) }
	counts, err := m.ViolationTrend(ctx, start, w.period, w.Periods)
	t := trend{window: w, Windows: windows, Start: label(0), Middle: label(w.Periods / 2), Since: start.Format(time.RFC3339)}
	for _, kind := range violationKinds {
		if kind.name == earlyEvent && !m.defers && counts[earlyEvent] == nil {
			continue
		}
		s := series{Kind: kind.name, Meaning: kind.meaning}
		for i, n := range counts[kind.name] {
			if s.Total += n; n > 0 {
				h := int(math.Ceil(barHeight * float64(n) / float64(slices.Max(counts[kind.name]))))
				s.Bars = append(s.Bars, bar{X: i, Y: barHeight - h, H: h, Count: n, From: label(i)})
			}
		}
		t.Series = append(t.Series, s)
	}
	return t, err
}
