package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

var portsGiven sync.Map

// FreePort returns a loopback port that nothing listens on. It lies below the
// range of outgoing connections, so it stays free while its server is down.
func FreePort() (int, error) {
	var err error
	for range 200 {
		port := 10000 + rand.IntN(12000) // Redis Cluster also takes port+10000
		if _, given := portsGiven.LoadOrStore(port, true); given {
			continue
		}
		var l net.Listener
		if l, err = net.Listen("tcp", Addr(port)); err == nil {
			return port, l.Close()
		}
	}
	return 0, fmt.Errorf("no free port: %w", err)
}

// Addr returns the loopback address of a port.
func Addr(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

// Listening returns a readiness check that passes once addr takes connections.
func Listening(addr string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
