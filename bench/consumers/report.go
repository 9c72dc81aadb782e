package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// The limits on inorder's own figures.
var (
	holdMs      = target{must: 25}
	peakLimit   = target{must: 256}
	storedBytes = target{80, 48}
)

type report struct {
	Setup       setup
	Comparisons []comparison
}

// comparison is one workload's runs, by contender.
type comparison struct {
	Workload string
	Tuning   tuning
	Runs     map[string][]result
	w        workload
}

// median is 0 for a contender that did not run.
func (c comparison) median(contender string, figure func(result) float64) float64 {
	var values []float64
	for _, r := range c.Runs[contender] {
		values = append(values, figure(r))
	}
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func (c comparison) score(contender string) float64 { return c.median(contender, c.w.score) }

// bestPeer is the best of those that take one event at a time. It is empty if none ran.
func (c comparison) bestPeer() (best string) {
	for _, contender := range contenders {
		if !isOurs(contender) && contender != batching && contender != floor && c.score(contender) > c.score(best) {
			best = contender
		}
	}
	return best
}

func (c comparison) headline(contender string) string {
	if c.w.perSecond > 0 {
		return fmt.Sprintf("p99 %.1f ms", c.median(contender, latency))
	}
	return whole(c.score(contender)) + "/s"
}

func rate(r result) float64    { return r.PerSecond }
func hold(r result) float64    { return r.HoldP99Ms }
func latency(r result) float64 { return r.LatencyP99Ms }
func stored(r result) float64  { return r.Stored }
func peak(r result) float64    { return r.PeakMiB }

func (r report) find(name string) comparison {
	if i := slices.IndexFunc(r.Comparisons, func(c comparison) bool { return c.Workload == name }); i >= 0 {
		return r.Comparisons[i]
	}
	return comparison{}
}

// contested returns the comparisons in which both inorder and a peer ran.
func (r report) contested() []comparison {
	return slices.DeleteFunc(slices.Clone(r.Comparisons), func(c comparison) bool {
		return c.score(inorder) == 0 || c.bestPeer() == "" || c.w.against != ""
	})
}

func (r report) write(o options) error {
	s := r.Setup
	fmt.Printf("%d cores of %s, %s, Postgres %s with fsync and synchronous commit on, %d partitions, scale %g. Medians of %d.\n",
		s.Cores, s.CPU, s.Go, s.Postgres, s.Partitions, s.Scale, s.Rounds)
	if s.MySQL != "" {
		fmt.Printf("MySQL is %s, and syncs each commit.\n", s.MySQL)
	}
	r.printPeers()
	r.printVariants()
	r.printLimits()
	r.printDetails()
	var errs []error
	if o.jsonOut != "" {
		text, err := json.MarshalIndent(r, "", "  ")
		errs = append(errs, err, os.WriteFile(o.jsonOut, append(text, '\n'), 0o644))
	}
	if o.svgOut != "" {
		errs = append(errs, os.WriteFile(o.svgOut, chart(r.contested()), 0o644))
	}
	return errors.Join(errs...)
}

func (r report) printPeers() {
	var perEvent, batched [][]string
	for _, c := range r.Comparisons {
		peer := c.bestPeer()
		if c.w.perSecond > 0 && c.score(batching) > c.score(peer) {
			peer = batching
		}
		if c.w.against == "" {
			perEvent = slices.Concat(perEvent, c.versus(inorder, peer, c.w.target), c.versus(inorderPure, peer, c.w.pure))
		}
		perEvent = append(perEvent, c.versus(inorderSQL, inorder, overPgx[c.Workload])...)
		for _, ours := range []string{inorder, inorderPure} {
			batched = append(batched, c.versus(ours, batching, c.w.overBatching[ours])...)
		}
	}
	const heads = "Workload | Contender | Its figure | Peer | The peer's | Ratio | Must reach | Goal | Reached"
	printTable(heads, perEvent)
	printTable(heads, batched)
}

// versus returns a line that compares two contenders, or none unless both ran.
func (c comparison) versus(ours, peer string, t target) [][]string {
	if c.score(ours) == 0 || c.score(peer) == 0 {
		return nil
	}
	ratio := c.score(ours) / c.score(peer)
	if c.w.perSecond > 0 {
		ratio = 1 / ratio
	}
	return [][]string{{c.w.title, ours, c.headline(ours), peer, c.headline(peer),
		figure("%.2fx", ratio), figure("%gx", t.must), figure("%gx", t.goal), t.verdict(ratio)}}
}

func (r report) printVariants() {
	var lines [][]string
	for _, c := range r.Comparisons {
		if base := r.find(c.w.against); base.score(inorder) > 0 && c.score(inorder) > 0 {
			ratio := c.score(inorder) / base.score(inorder)
			lines = append(lines, []string{c.w.title, c.headline(inorder), base.Workload, figure("%.0f%%", 100*ratio),
				figure("%.0f%%", 100*c.w.target.must), figure("%.0f%%", 100*c.w.target.goal), c.w.target.verdict(ratio)})
		}
	}
	printTable("Workload | inorder | Against itself on | Share | Must reach | Goal | Reached", lines)
}

func (r report) printLimits() {
	var lines [][]string
	limit := func(what, unit string, value float64, t target) {
		if value > 0 && t.must > 0 {
			format := "%.1f " + unit
			lines = append(lines, []string{what, figure(format, value), figure(format, t.must), figure(format, t.goal), t.verdict(value)})
		}
	}
	clean, most := r.find("insert"), 0.0
	limit("Row-lock hold p99", "ms", clean.median(inorder, hold), holdMs)
	limit("The same with HandlePure", "ms", clean.median(inorderPure, hold), holdMs)
	limit("The same when handlers wait", "ms", r.find("wait").median(inorder, hold), holdMs)
	limit("The same with shared rows", "ms", r.find("shared").median(inorder, hold), holdMs)
	limit("Stored an event, indexes included", "bytes", clean.median(inorder, stored), storedBytes)
	for _, c := range r.Comparisons {
		for _, run := range slices.Concat(c.Runs[inorder], c.Runs[inorderPure]) {
			most = max(most, run.PeakMiB)
		}
	}
	limit("Peak resident memory in any run", "MiB", most, peakLimit)
	printTable("inorder's | Measured | At most | Goal | Reached", lines)
	if ours, bulk := clean.score(inorder), clean.score(floor); ours > 0 && bulk > 0 {
		fmt.Printf("\nThe floor, the user's rows copied in bulk with no checks, is %s. inorder reaches %.0f%% of it.\n",
			clean.headline(floor), 100*ours/bulk)
	}
}

func (r report) printDetails() {
	var lines [][]string
	for _, c := range r.Comparisons {
		for _, contender := range contenders {
			if len(c.Runs[contender]) > 0 {
				lines = append(lines, c.details(contender))
			}
		}
	}
	printTable("Workload | Contender | Events | Workers, pool | Events/s | Slowest to fastest | CPU µs | Database CPU µs | "+
		"Allocations | Stored bytes | Peak MiB | Hold p99 ms | Events a commit | Latency p99 ms", lines)
	fmt.Println("\nCPU, allocations and stored bytes are per event. A contender with fewer events consumed a prefix of the same ones.")
}

func (c comparison) details(contender string) []string {
	runs := c.Runs[contender]
	slowest, fastest := runs[0].PerSecond, runs[0].PerSecond
	for _, r := range runs {
		slowest, fastest = min(slowest, r.PerSecond), max(fastest, r.PerSecond)
	}
	workers := fmt.Sprint(c.Tuning.Workers)
	switch contender {
	case inorder, inorderPure, inorderSQL, batching, floor, watermillKafka:
		workers = "-"
	case parallelConsumer:
		workers = fmt.Sprint(min(c.Tuning.Workers, maxThreads))
	}
	of := func(format string, f func(result) float64) string { return figure(format, c.median(contender, f)) }
	return []string{
		c.Workload, contender, whole(float64(runs[0].Events)), fmt.Sprintf("%s, %d", workers, c.Tuning.Pool),
		whole(c.median(contender, rate)), whole(slowest) + " to " + whole(fastest),
		of("%.1f", func(r result) float64 { return r.ConsumerMicros }), of("%.1f", func(r result) float64 { return r.DatabaseMicros }),
		of("%.1f", func(r result) float64 { return r.Allocs }), of("%.0f", stored),
		of("%.0f", peak), of("%.1f", hold),
		of("%.0f", func(r result) float64 { return r.PerCommit }), of("%.1f", latency),
	}
}

// verdict takes lower to be better if the goal is below the must.
func (t target) verdict(value float64) string {
	reaches := func(mark float64) bool { return value == mark || value < mark == (t.goal < t.must) }
	switch {
	case t.must == 0:
		return "-"
	case t.goal > 0 && reaches(t.goal):
		return "goal"
	case reaches(t.must):
		return "must"
	}
	return "**neither**"
}

func whole(v float64) string { return humanize.Comma(int64(v + 0.5)) }

// figure shows what was not measured as a dash.
func figure(format string, v float64) string {
	if v == 0 {
		return "-"
	}
	return fmt.Sprintf(format, v)
}

func printTable(heads string, lines [][]string) {
	if len(lines) == 0 {
		return
	}
	fmt.Printf("\n| %s |\n|%s\n", heads, strings.Repeat("---|", len(lines[0])))
	for _, cells := range lines {
		fmt.Printf("| %s |\n", strings.Join(cells, " | "))
	}
}
