// Package simulation runs the production pipeline, as several consumers on one
// SQLite store, through seeded faults on a fake clock. After every write, a naive
// model checks that what the store now holds is allowed. Then the faults end, and
// every event must reach an outcome or have a reason to wait.
//
//	go test ./internal/test/simulation -run 'TestSimulation$' -seeds 10000
//	go test ./internal/test/simulation -run 'TestSimulation$' -first 1234 -seeds 1 -story
//
// TestLifeOfTheData, in the files shop_*, does the same for shared topics, rebuilds,
// forgotten keys, retain and drops.
//
// One task runs at a time and the seed picks which, so a seed repeats its run exactly.
package simulation
