package main

import "fmt"

type row struct {
	title   string
	columns uint32
	panels  []panel
}

type panel struct {
	title, unit, description string
	queries                  []query
}

type query struct{ legend, expr string }

const (
	ofJob     = `{job=~"$job"}`
	ofMachine = `{job=~"$job", machine=~"$machine"}`
)

func rate(by, series string) string {
	return fmt.Sprintf("sum by (%s) (rate(%s[$__rate_interval]))", by, series)
}

func quantile(q float64, by, buckets string) string {
	return fmt.Sprintf("histogram_quantile(%g, %s)", q, rate(by, buckets))
}

// highest suits the store's gauges, which every replica reports in full.
func highest(by, series string) string { return fmt.Sprintf("max by (%s) (%s)", by, series) }

// Panels fill each row from left to right, then downwards.
var rows = []row{
	{"Mutual exclusion (left) and order (right)", 2, []panel{
		{"Lock contention", "percentunit", "The share of requests that found the lock taken. It says nothing about order.",
			[]query{{"{{resource}}", highest("resource", "lock_contention_ratio"+ofJob)}}},
		{"Order violations", "ops", "These can rise while every lock is healthy. A gap or an early event usually heals by itself.",
			[]query{{"{{machine}} {{kind}}", rate("machine, kind", "order_violation_total"+ofMachine)}}},

		{"Lock hold and wait, p99", "s", "For inorder_entity, the hold is the time from claiming rows to commit.",
			[]query{
				{"{{resource}} hold", highest("resource", "lock_hold_p99"+ofJob)},
				{"{{resource}} wait", quantile(0.99, "resource, le", "lock_wait_seconds_bucket"+ofJob)},
			}},
		{"Waiting entities", "short", "What stands between entities and their next event. `inorder status` names them.",
			[]query{{"{{machine}} {{reason}}", highest("machine, reason", "inorder_waiting_entities"+ofMachine)}}},

		{"Lock timeouts and fenced writes", "ops", "Waits that gave up, leases that ran out, and writes refused as outdated.",
			[]query{
				{"{{resource}} {{cause}}", rate("resource, cause", "lock_timeout_total"+ofJob)},
				{"{{machine}} fenced", rate("machine", "inorder_fenced_total"+ofMachine)},
			}},
		{"Oldest wait", "s", "A line that only climbs is an entity that needs an operator.",
			[]query{
				{"{{machine}} gap", highest("machine", "inorder_oldest_gap_seconds"+ofMachine)},
				{"{{machine}} deferred", highest("machine", "inorder_oldest_deferred_seconds"+ofMachine)},
				{"{{machine}} held", highest("machine", "inorder_oldest_held_seconds"+ofMachine)},
				{"{{machine}} retry", highest("machine", "inorder_oldest_retry_seconds"+ofMachine)},
				{"outbox", highest("job", "inorder_oldest_outbox_seconds"+ofMachine)},
			}},
	}},
	{"Flow", 3, []panel{
		{"Events", "ops", "A parked event is counted again when it gets its final outcome.",
			[]query{{"{{machine}} {{outcome}}", rate("machine, outcome", "inorder_events_total"+ofMachine)}}},
		{"Lag", "short", "Offsets without a durable outcome, over all replicas.",
			[]query{{"{{topic}}", "sum by (topic) (inorder_lag_records" + ofMachine + ")"}}},
		{"Parked events", "short", "Events kept in the store until their entity can take them.",
			[]query{{"{{machine}}", highest("machine", "inorder_parked_events"+ofMachine)}}},
		{"Time without progress", "s", "Near zero for a consumer that is idle or busy. It climbs for one that is stuck.",
			[]query{{"{{instance}}", highest("instance",
				"timestamp(inorder_alive_timestamp_seconds"+ofMachine+") - inorder_alive_timestamp_seconds"+ofMachine)}}},
		{"Log truncations", "short", "Times that Kafka lost records which had been read, since each replica started. `inorder status` has the offsets.",
			[]query{{"{{machine}}", "sum by (machine) (inorder_truncations_total" + ofMachine + ")"}}},
	}},
	{"Workflows", 3, []panel{
		{"Deferred entities", "short", "Each has an event that its state does not allow yet. That is no fault before gap_timeout.",
			[]query{{"{{machine}}", highest("machine", "inorder_deferred_entities"+ofMachine)}}},
		{"Due deadlines", "short", "Those that are lagging wait for the group to catch up, and those that are delayed for their entities' own events.",
			[]query{{"{{machine}} {{reason}}", highest("machine, reason", "inorder_due_deadlines"+ofMachine)}}},
		{"Oldest due deadline", "s", "While the group is current, none is lagging for more than a few seconds.",
			[]query{{"{{machine}} {{reason}}", highest("machine, reason", "inorder_oldest_due_deadline_seconds"+ofMachine)}}},
	}},
	{"Work", 4, []panel{
		{"Handler time", "s", "No lock is held while a handler runs.",
			[]query{
				{"{{machine}} p50", quantile(0.5, "machine, le", "inorder_handler_seconds_bucket"+ofMachine)},
				{"{{machine}} p99", quantile(0.99, "machine, le", "inorder_handler_seconds_bucket"+ofMachine)},
			}},
		{"Commit time", "s", "One group commit, with the wait for a connection.",
			[]query{
				{"p50", quantile(0.5, "le", "inorder_commit_seconds_bucket"+ofJob)},
				{"p99", quantile(0.99, "le", "inorder_commit_seconds_bucket"+ofJob)},
			}},
		{"Entities", "short", "Batches grow by themselves under load.",
			[]query{
				{"per commit, p50", quantile(0.5, "le", "inorder_batch_entities_bucket"+ofJob)},
				{"in flight", "sum(inorder_active_entities" + ofJob + ")"},
			}},
		{"Replicas in trouble", "short", "A throttled replica reads slowly because most handlers fail.",
			[]query{
				{"{{machine}} throttled", "sum by (machine) (inorder_throttled" + ofMachine + ")"},
				{"{{machine}} cannot read the store", "sum by (machine) (1 - inorder_store_up" + ofMachine + ")"},
			}},
	}},
}
