// Package consumer applies each entity's events once, in order, and only along
// the transitions that its machine declares.
//
// A record travels one way:
//
//	deliver → decode → queue per entity → load → sequence → machine
//	        → handler (concurrent, no lock held) → group commit → offsets
//
// Three questions get three mechanisms. A row lock around the final write keeps
// to one writer at a time. The expected sequence number and the state machine
// keep order. The entity's version, which that write checks, makes a former
// owner harmless.
//
// What a [Handler] stages in its [Write] commits with the event, once. Anything
// else that it does may be repeated, so pass [Event.IdempotencyKey] along.
package consumer
