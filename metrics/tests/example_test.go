package metrics_test

import (
	"context"
	"fmt"
	"log"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/metrics"
)

func Example() {
	ctx, mux, registry := context.Background(), http.NewServeMux(), prometheus.NewRegistry()
	machines := []config.Machine{machine("order")}
	source := feedOf("order", record("o-1", 2, "pay"), record("o-1", 1, "create"))
	store, err := sqlitestore.Open(ctx, sqlitestore.Memory)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	m, err := metrics.New(registry)
	if err != nil {
		log.Fatal(err)
	}
	c, err := consumer.New(consumer.Config{Machines: machines, Source: source, Store: store, Observer: m})
	if err != nil {
		log.Fatal(err)
	}
	if err := m.Watch(c, store, machines); err != nil {
		log.Fatal(err)
	}
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/healthz", metrics.Health(c))

	if err := c.Run(ctx); err != nil {
		log.Fatal(err)
	}
	families, err := registry.Gather()
	if err != nil {
		log.Fatal(err)
	}
	for _, family := range families {
		if family.GetName() == "order_violation_total" {
			for _, series := range family.GetMetric() {
				fmt.Println(series.GetLabel()[0].GetValue(), series.GetCounter().GetValue())
			}
		}
	}
	// Output:
	// conflict 0
	// early_event 0
	// gap 1
	// gap_timeout 0
	// illegal_transition 0
	// partition_change 0
	// stale 0
	// unknown_event 0
}
