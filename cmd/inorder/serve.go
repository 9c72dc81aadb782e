package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/metrics"
)

const (
	headerTimeout = 10 * time.Second
	keepAlive     = 2 * time.Minute
	shutdownGrace = 2 * time.Second
)

// serve answers at the file's http.
func (c *runCmd) serve(a *app, file *config.File, cfg consumer.Config, running *consumer.Consumer, registry *prometheus.Registry) error {
	health := metrics.Health(running)
	pages, err := a.console(file, console.Config{
		Store: cfg.Store, Machines: cfg.Machines, Health: health, Source: cfg.Source, ShowPayloads: c.ShowPayloads,
	})
	if err != nil {
		return err
	}
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("/metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorLog: a.errorLog(), ErrorHandling: promhttp.ContinueOnError}))
	mux.Handle("/healthz", health)
	mux.Handle("/", pages)
	return a.listen(file.HTTP, "the console, /metrics and /healthz", mux)
}

func (a *app) errorLog() *log.Logger { return slog.NewLogLogger(a.log.Handler(), slog.LevelWarn) }

// listen answers at addr until the command ends.
func (a *app) listen(addr, what string, handler http.Handler) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return fmt.Errorf("http: %w", err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: headerTimeout, IdleTimeout: keepAlive, ErrorLog: a.errorLog()}
	go func() {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			a.log.Error("serving HTTP failed", "error", err)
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
	a.notef("Serving %s at http://%s", what, listener.Addr())
	return nil
}
