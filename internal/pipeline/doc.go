// Package pipeline schedules a consumer's work: memory, fairness, workers, batches
// and offsets. It gives no verdicts. Package entity says what each entity needs, and
// package store does it.
//
// One goroutine, the loop, owns every entity in memory. Whatever can block runs in
// another, which posts its result back. Each round of the loop takes those results
// in, advances the entities that they touched, and starts what there is room for.
package pipeline
