package kafkaio

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/protocol/produce"
	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
)

const (
	// maxRequests bounds the requests in flight to a broker, and so the
	// connections. Further calls wait.
	maxRequests = 16
	// requestBytes is below a broker's default max.message.bytes, and below the
	// limit that Azure Event Hubs sets on a request.
	requestBytes = 900 << 10
	// No broker is taken to refuse minRequestBytes for its size.
	minRequestBytes = 16 << 10
	// lowerLimitAge is how long a lower limit is kept, since it is only a guess.
	lowerLimitAge = 10 * time.Minute
)

// leader is a broker as a publisher knows it. Each has its own share of
// requests, so that one that hangs holds up no other.
type leader struct {
	addr     string
	client   *wire.Client
	requests *semaphore.Weighted
	throttle wire.Throttle

	mu         sync.Mutex
	lowerLimit int
	lowered    time.Time
}

func (p *Publisher) leaderAt(addr string) *leader {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leaders[addr] == nil {
		p.leaders[addr] = &leader{addr: addr, client: p.producing, requests: semaphore.NewWeighted(maxRequests)}
	}
	return p.leaders[addr]
}

// limit is the most bytes for a request of several records.
func (l *leader) limit() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.lowered) < lowerLimitAge {
		return l.lowerLimit
	}
	return requestBytes
}

// dropped halves the limit after a request of that size would not pass.
func (l *leader) dropped(size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if limit := max(size/2, minRequestBytes); limit < l.lowerLimit || time.Since(l.lowered) >= lowerLimitAge {
		l.lowerLimit, l.lowered = limit, time.Now()
		slog.Warn("kafka: a broker closes the connection on large requests; sending smaller ones", "broker", l.addr, "bytes", size)
	}
}

func (l *leader) produce(ctx context.Context, req *produce.Request) (*produce.Response, error) {
	if err := l.requests.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer l.requests.Release(1)
	return l.client.Produce(ctx, l.addr, &l.throttle, req)
}
