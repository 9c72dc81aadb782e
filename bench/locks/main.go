// Command locks compares inorder's Redis lock with redsync, bsm/redislock and
// rueidislock, on a Redis that it starts. From the directory bench:
//
//	go run ./locks
//
// Each round runs every library, starting with a different one. The table has
// the medians. Its last column divides inorder's figure by the best other
// library's within each round, since a machine's speed drifts, and is the median
// of those ratios.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/test/testenv"
)

func main() {
	rounds := flag.Int("rounds", 9, "runs of each library on each workload, at least 3")
	duration := flag.Duration("duration", time.Second, "length of one run")
	only := flag.String("only", "", "run the workloads whose name contains this")
	flag.Parse()
	if err := run(*rounds, *duration, *only); err != nil {
		fmt.Fprintln(os.Stderr, "locks:", err)
		os.Exit(1)
	}
}

func run(rounds int, d time.Duration, only string) error {
	chosen := slices.DeleteFunc(slices.Clone(workloads), func(w workload) bool { return !strings.Contains(w.name, only) })
	switch {
	case rounds < 3 || d <= 0:
		return errors.New("-rounds must be at least 3, and -duration positive")
	case len(chosen) == 0:
		return fmt.Errorf("no workload's name contains %q", only)
	}
	server, err := testenv.StartRedis()
	if err != nil {
		return err
	}
	defer server.Close()

	printHeader()
	for _, w := range chosen {
		results, err := compare(w, server.Addr, rounds, d)
		if err != nil {
			return err
		}
		printRow(w.name, "locks/s", "%.0f", results, slices.Max, func(r result) float64 { return r.perSecond })
		if w.oneKey {
			printRow(w.name, "p99 wait, ms", "%.1f", results, slices.Min, func(r result) float64 { return r.p99 })
			printRow(w.name, "longest wait, ms", "%.1f", results, slices.Min, func(r result) float64 { return r.longest })
		}
	}
	return nil
}

// compare returns the results of each library's runs.
func compare(w workload, addr string, rounds int, d time.Duration) ([][]result, error) {
	results := make([][]result, len(libraries))
	for round := range rounds {
		for turn := range libraries {
			i := (round + turn) % len(libraries)
			r, err := w.measure(libraries[i], addr, d)
			if err != nil {
				return nil, fmt.Errorf("%s, %s: %w", libraries[i].name, w.name, err)
			}
			results[i] = append(results[i], r)
		}
	}
	return results, nil
}

func printHeader() {
	fmt.Print("| Workload | Measure |")
	for _, lib := range libraries {
		fmt.Printf(" %s |", lib.name)
	}
	fmt.Printf(" inorder ÷ best other |\n|---|---|%s\n", strings.Repeat("--:|", len(libraries)+1))
}

func printRow(name, measure, format string, results [][]result, best func([]float64) float64, figure func(result) float64) {
	figures := make([][]float64, len(results))
	medians := make([]float64, len(results))
	fmt.Printf("| %s | %s |", name, measure)
	for i, runs := range results {
		for _, r := range runs {
			figures[i] = append(figures[i], figure(r))
		}
		medians[i] = median(figures[i])
		fmt.Printf(" "+format+" |", medians[i])
	}
	rival := 1 + slices.Index(medians[1:], best(medians[1:]))
	ratios := make([]float64, len(figures[0]))
	for round := range ratios {
		ratios[round] = figures[0][round] / figures[rival][round]
	}
	fmt.Printf(" %.2f |\n", median(ratios))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
