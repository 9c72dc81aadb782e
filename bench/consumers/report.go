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
const (
	maxHoldMs  = 25 // on the first workload
	maxPeakMiB = 256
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
	r.printPeers()
	r.printBatching()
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
	var lines [][]string
	for _, c := range r.contested() {
		peer := c.bestPeer()
		ratio, must := c.score(inorder)/c.score(peer), c.w.must
		if c.w.perSecond > 0 {
			must = c.score(forUpdate) / c.score(peer) // no worse than the usual form
		}
		lines = append(lines, []string{c.w.title, c.headline(inorder), c.headline(peer), peer,
			figure("%.2fx", ratio), figure("%.2gx", must), figure("%gx", c.w.goal), verdict(ratio, must, c.w.goal)})
	}
	printTable("Workload | inorder | Best peer | Which | Ratio | Must reach | Goal | Reached", lines)
}

func (r report) printBatching() {
	var lines [][]string
	for _, c := range r.Comparisons {
		for _, ours := range []string{inorder, inorderPure} {
			if score, theirs := c.score(ours), c.score(batching); score > 0 && theirs > 0 {
				lines = append(lines, []string{c.w.title, ours, c.headline(ours), c.headline(batching), figure("%.2fx", score/theirs)})
			}
		}
	}
	printTable("Workload | Contender | Its figure | The batching peer | Ratio", lines)
}

func (r report) printVariants() {
	var lines [][]string
	for _, c := range r.Comparisons {
		if base := r.find(c.w.against); base.score(inorder) > 0 && c.score(inorder) > 0 {
			ratio := c.score(inorder) / base.score(inorder)
			lines = append(lines, []string{c.w.title, c.headline(inorder), base.Workload, figure("%.0f%%", 100*ratio),
				figure("%.0f%%", 100*c.w.must), figure("%.0f%%", 100*c.w.goal), verdict(ratio, c.w.must, c.w.goal)})
		}
	}
	printTable("Workload | inorder | Against itself on | Share | Must reach | Goal | Reached", lines)
}

func (r report) printLimits() {
	var lines [][]string
	limit := func(what, unit string, value, most float64) {
		if value > 0 && most > 0 {
			within := map[bool]string{true: "yes", false: "**no**"}[value <= most]
			lines = append(lines, []string{what, figure("%.1f "+unit, value), figure("%.1f "+unit, most), within})
		}
	}
	clean, most := r.find("insert"), 0.0
	limit("Row-lock hold p99", "ms", clean.median(inorder, hold), maxHoldMs)
	limit("The same when handlers wait", "ms", r.find("wait").median(inorder, hold), clean.median(inorder, hold))
	for _, c := range r.Comparisons {
		for _, run := range slices.Concat(c.Runs[inorder], c.Runs[inorderPure]) {
			most = max(most, run.PeakMiB)
		}
	}
	limit("Peak resident memory in any run", "MiB", most, maxPeakMiB)
	printTable("inorder's | Measured | At most | Within", lines)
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
	printTable("Workload | Contender | Events | Workers, pool | Events/s | Slowest to fastest | CPU µs | Postgres CPU µs | "+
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
	case inorder, inorderPure, batching, floor, watermillKafka:
		workers = "-"
	case parallelConsumer:
		workers = fmt.Sprint(min(c.Tuning.Workers, maxThreads))
	}
	of := func(format string, f func(result) float64) string { return figure(format, c.median(contender, f)) }
	return []string{
		c.Workload, contender, whole(float64(runs[0].Events)), fmt.Sprintf("%s, %d", workers, c.Tuning.Pool),
		whole(c.median(contender, rate)), whole(slowest) + " to " + whole(fastest),
		of("%.1f", func(r result) float64 { return r.ConsumerMicros }), of("%.1f", func(r result) float64 { return r.PostgresMicros }),
		of("%.1f", func(r result) float64 { return r.Allocs }), of("%.0f", func(r result) float64 { return r.Stored }),
		of("%.0f", peak), of("%.1f", hold),
		of("%.0f", func(r result) float64 { return r.PerCommit }), of("%.1f", latency),
	}
}

func verdict(ratio, must, goal float64) string {
	switch {
	case goal > 0 && ratio >= goal:
		return "goal"
	case must == 0:
		return "-"
	case ratio >= must:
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
