package main

import (
	"context"
	"io"
	"log/slog"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/statemachine"
)

var machine = config.Machine{
	Name: "order", Topics: []string{"orders"}, Initial: "new",
	Transitions: []statemachine.Transition{
		{Event: "created", From: []string{"new"}, To: "created"},
		{Event: "paid", From: []string{"created"}, To: "paid"},
		{Event: "packed", From: []string{"paid"}, To: "packed"},
		{Event: "shipped", From: []string{"packed"}, To: "shipped"},
	},
}

// withInorder does the work with no lock, and lets numbers decide the order.
func withInorder(ctx context.Context, store *sqlitestore.Store, events []event, meter *meter) error {
	c, err := consumer.New(consumer.Config{
		Machines: []config.Machine{machine}, Source: sourceOf(events), Store: store,
		Concurrency: workers, Observer: meter, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		return err
	}
	for _, step := range steps {
		c.Handle("order", step, func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			time.Sleep(slowWork)
			w.Exec(setStatus, e.Key, int64(e.Seq), e.Type)
			return nil
		})
	}
	return c.Run(ctx)
}

// sourceOf stands in for Kafka.
func sourceOf(events []event) stream.Source {
	return &feed.Source{Topic: "orders", Next: func() (stream.Record, error) {
		if len(events) == 0 {
			return stream.Record{}, io.EOF
		}
		next := events[0]
		events = events[1:]
		return next.Record(), nil
	}}
}
