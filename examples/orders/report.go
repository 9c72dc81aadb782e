package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/examples/internal/demo"
)

// auditor looks at the result from outside, as an operator would.
type auditor struct {
	admin    *admin.Admin
	db       *demo.Database
	registry *prometheus.Registry
}

// checkOrder fails unless the order has ended as its story must.
func (a auditor) checkOrder(ctx context.Context, key string, s story) error {
	entity, err := a.admin.Entity(ctx, key)
	if err != nil {
		return err
	}
	steps, err := a.admin.History(ctx, key, 0)
	if err != nil {
		return err
	}
	var receipts int
	if err := a.db.QueryRowContext(ctx, `SELECT count(*) FROM receipts WHERE order_id = $1`, key).Scan(&receipts); err != nil {
		return err
	}
	if entity.State != s.state || len(steps) != len(s.events) || receipts != s.receipts {
		return fmt.Errorf("%s (%s) is %s after %d events, with %d receipts", key, s.title, entity.State, len(steps), receipts)
	}
	for i, step := range steps {
		if step.Type != s.events[i] {
			return fmt.Errorf("%s (%s) had %s in place of %s", key, s.title, step.Type, s.events[i])
		}
	}
	return nil
}

func (a auditor) showOrder(ctx context.Context, out io.Writer, key string, s story) error {
	explanation, err := a.admin.Explain(ctx, key, admin.ExplainOptions{})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s: %s (arrived as %v)\n", key, s.title, s.arrivals)
	for _, e := range explanation.Timeline {
		switch e.Kind {
		case "applied":
			fmt.Fprintf(out, "  %d %-6s  %s -> %s\n", *e.Seq, e.Type, e.From, e.To)
		case "rejected":
			fmt.Fprintf(out, "  %d %-6s  rejected: %s\n", *e.Seq, e.Type, e.Detail)
		case "violation":
			fmt.Fprintf(out, "  %d %-6s  %s: %s\n", *e.Seq, e.Type, e.Reason, e.Detail)
		}
	}
	return nil
}

// showViolations prints the counter as Prometheus would scrape it.
func (a auditor) showViolations(out io.Writer) error {
	families, err := a.registry.Gather()
	if err != nil {
		return err
	}
	for _, family := range families {
		if family.GetName() == "order_violation_total" {
			family.Help = nil
			_, err := expfmt.MetricFamilyToText(out, family)
			return err
		}
	}
	return errors.New("order_violation_total is not registered")
}
