package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/internal/delay"
	"github.com/inorder/inorder/internal/words"
)

const (
	askTimeout = 5 * time.Second
	// A group that is behind is watched this long for a sign of progress.
	stallPatience, stallCheckEvery = 3 * time.Second, 250 * time.Millisecond
	maxHealth                      = 300
)

// flow is what the store cannot say: whether events are getting to it.
type flow struct {
	// Health is the answer of the process at the file's http, if there is one.
	Health string     `json:"health,omitempty"`
	Lag    *admin.Lag `json:"lag,omitempty"`
}

// read returns what needs attention.
func (f *flow) read(ctx context.Context, file *config.File, m storedMachine) (attention []string) {
	if file.Kafka.Group == "" || len(file.Kafka.Brokers) == 0 {
		return nil
	}
	stalled, err := f.readLag(ctx, file.Kafka, m)
	switch {
	case errors.Is(err, admin.ErrNotConsumed):
	case err != nil:
		attention = append(attention, admin.UnknownLag(err).Text)
	case stalled:
		attention = append(attention, fmt.Sprintf("Group %q is %s behind, and got no further in %v: is a consumer running with this machine?",
			file.Kafka.Group, words.Count(f.Lag.Records, "record"), stallPatience))
	}
	if f.readHealth(ctx, file.HTTP) {
		attention = append(attention, fmt.Sprintf("The consumer at %s is %s.", file.HTTP, f.Health))
	}
	return attention
}

func (f *flow) readLag(ctx context.Context, settings config.Kafka, m storedMachine) (stalled bool, err error) {
	source, err := kafkaio.NewSource(settings)
	if err != nil {
		return false, err
	}
	var first admin.Lag
	for began := time.Now(); ; {
		asking, cancel := context.WithTimeout(ctx, askTimeout)
		lag, err := m.Lag(asking, source)
		if cancel(); err != nil {
			return false, err
		}
		if f.Lag == nil {
			first, began = lag, time.Now()
		}
		if f.Lag = &lag; lag.Records == 0 || lag.Read != first.Read {
			return false, nil
		}
		if time.Since(began) >= stallPatience || !delay.For(ctx, stallCheckEvery) {
			return true, nil
		}
	}
}

// readHealth takes silence for no fault, since the consumer may run on another host.
// A web page is no health check: a proxy gives one, and so does a console that is mounted at "/".
func (f *flow) readHealth(ctx context.Context, addr string) (failed bool) {
	if _, port, err := net.SplitHostPort(addr); err != nil || port == "0" {
		return false
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/healthz", http.NoBody)
	if err != nil {
		return false
	}
	client := http.Client{Timeout: askTimeout, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Do(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	failed = response.StatusCode == http.StatusServiceUnavailable
	switch {
	case !failed && response.StatusCode != http.StatusOK:
	case !strings.HasPrefix(response.Header.Get("Content-Type"), "text/html"):
		body, _ := io.ReadAll(io.LimitReader(response.Body, maxHealth)) // the status is the answer
		f.Health = strings.TrimSpace(string(body))
	case failed:
		f.Health = "unavailable"
	}
	return failed
}
