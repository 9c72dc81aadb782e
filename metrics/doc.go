// Package metrics reports consumers and locks to Prometheus, and serves a health
// check.
//
// A write that is out of order raises no error, and a lock cannot see it. So
// mutual exclusion is measured by the lock_* series, and order, separately, by
// order_violation_total.
//
// [New] returns the observer to give to a consumer or a locker, and
// [Metrics.Watch] adds a consumer's counters and its store's gauges. A program
// that only takes locks needs just New. No label carries an entity key or
// anything else that a record can choose.
//
// Recording rules and alerts are in this package's rules directory, and a
// dashboard is in grafana. docs/monitoring.md lists the series, and
// docs/operations.md says what to do about each alert.
package metrics

//go:generate go run ./internal/dashboard grafana/dashboard.json
