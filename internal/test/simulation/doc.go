// Package simulation runs the production pipeline, as several consumers on one
// store, through seeded faults on a fake clock. It checks the guarantees
// throughout, then heals the faults and requires the result of a naive model.
//
//	go test ./internal/test/simulation -seeds 10000
//	go test ./internal/test/simulation -run 'TestSimulation$' -first 1234 -seeds 1
//
// A seed fixes the events and the dice. The Go scheduler still orders what
// happens at one instant, so add -count to reproduce a failure.
package simulation
