// Package entity makes every decision about one entity, from values. It has no
// I/O, goroutine or clock: its callers tell it what happened, and do what it asks.
//
//   - [Judge] is the table of outcomes.
//   - An [Entity] is one that a consumer has work for. It is told of arrivals,
//     loads, calls and commits, and [Entity.Next] says what it needs then.
//   - A [Snapshot] is one as it is stored. Its methods decide repairs, imports,
//     direct transitions and prunes.
//
// Either way the result is a [Change], which the store writes whole or not at all.
// The scenarios in testdata show the rules at work.
package entity
