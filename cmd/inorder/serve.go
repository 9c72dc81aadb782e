package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/metrics"
)

const (
	headerTimeout = 10 * time.Second
	keepAlive     = 2 * time.Minute
	shutdownGrace = 2 * time.Second
)

// serve answers at addr until the command ends.
func (c *runCmd) serve(a *app, addr string, cfg consumer.Config, running *consumer.Consumer, registry *prometheus.Registry) error {
	pages, err := console.New(console.Config{Store: cfg.Store, Machines: cfg.Machines, ShowPayloads: c.ShowPayloads})
	if err != nil {
		return err
	}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	errorLog := slog.NewLogLogger(a.log.Handler(), slog.LevelWarn)
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: errorLog, ErrorHandling: promhttp.ContinueOnError}))
	mux.Handle("/healthz", metrics.Health(running))
	mux.Handle("/", pages)

	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("http: %w", err)
	}
	server := &http.Server{Handler: mux, ReadHeaderTimeout: headerTimeout, IdleTimeout: keepAlive, ErrorLog: errorLog}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("serving HTTP failed; consumption goes on", "error", err)
		}
	}()
	a.later(func() error {
		ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
		defer cancel()
		if server.Shutdown(ctx) != nil {
			return server.Close()
		}
		return nil
	})
	a.notef("Serving the console, /metrics and /healthz at http://%s", listener.Addr())
	return nil
}
