package main

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/metrics"
)

// newConsumer wires the shop to Kafka, the store and Prometheus.
func newConsumer(cfg *config.File, store consumer.Store, registry *prometheus.Registry) (*consumer.Consumer, error) {
	source, err := kafkaio.NewSource(cfg.Kafka)
	if err != nil {
		return nil, err
	}
	observer, err := metrics.New(registry)
	if err != nil {
		return nil, err
	}
	c, err := consumer.New(consumer.Config{Machines: cfg.Machines, Source: source, Store: store, Observer: observer})
	if err != nil {
		return nil, err
	}
	s := &shop{bank: &bank{latency: 20 * time.Millisecond}}
	s.register(c)
	return c, observer.Watch(c, store, cfg.Machines)
}

// newRoutes serves what operators need.
func newRoutes(cfg *config.File, store consumer.Store, registry *prometheus.Registry, c *consumer.Consumer) (http.Handler, error) {
	source, err := kafkaio.NewSource(cfg.Kafka) // only asked for the lag
	if err != nil {
		return nil, err
	}
	health := metrics.Health(c)
	pages, err := console.New(console.Config{Store: store, Machines: cfg.Machines, Health: health, Source: source, ShowPayloads: true})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("/healthz", health)
	mux.Handle("/", pages)
	return mux, nil
}
