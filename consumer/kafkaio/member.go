package kafkaio

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/heartbeat"
	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/leavegroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/delay"
)

const (
	sessionTimeout    = 10 * time.Second
	heartbeatInterval = 500 * time.Millisecond
	rebalanceTimeout  = 20 * time.Second
	leaveTimeout      = time.Second

	protocolType = "consumer"
	// assignor is a name that no other client offers, which makes the broker
	// keep them out of the group.
	assignor = "inorder"
)

// errRejoin ends a generation for a reason that the broker did not give.
var errRejoin = errors.New("the group must rebalance")

func mustRejoin(err error) bool {
	return errors.Is(err, errRejoin) || errors.Is(err, kafka.RebalanceInProgress) ||
		errors.Is(err, kafka.IllegalGeneration) || errors.Is(err, kafka.UnknownMemberId)
}

// member speaks to a group's coordinator. It stands in for kafka-go's
// ConsumerGroup, which commits no metadata and stops its heartbeats at revoke.
type member struct {
	client      *wire.Client
	group       string
	topics      []string
	id          string // changes only in join
	last        seat   // so does this
	coordinator atomic.Pointer[string]
}

// seat is a member's place in one generation of the group.
type seat struct {
	generation int32
	partitions []stream.Partition
	// shared is how many partitions of each topic were shared out. Only the
	// member that did so has it.
	shared map[string]int
}

// ask sends the coordinator a request, and checks the response with verdict.
func ask[R protocol.Message](ctx context.Context, m *member, req protocol.Message, wait time.Duration, verdict func(R) error) (res R, err error) {
	addr := m.coordinator.Load()
	if addr == nil {
		found, err := m.client.Coordinator(ctx, m.group)
		if err != nil {
			return res, err
		}
		addr = &found
		m.coordinator.Store(addr)
	}
	if res, err = wire.Call[R](ctx, m.client, *addr, req, wait); err == nil {
		err = verdict(res)
	}
	if err != nil && wire.Retriable(err) && !errors.Is(err, context.Canceled) {
		m.coordinator.Store(nil) // it may have moved
	}
	return res, err
}

// join waits for a seat in the next generation.
func (m *member) join(ctx context.Context) (s seat, err error) {
	err = retry(ctx, "join group "+m.group, forever, func() error {
		s, err = m.tryJoin(ctx)
		if errors.Is(err, kafka.MemberIDRequired) { // it came with the id to use
			s, err = m.tryJoin(ctx)
		}
		switch {
		case errors.Is(err, kafka.UnknownMemberId):
			m.id = ""
			return errRejoin
		case mustRejoin(err):
			return errRejoin
		case errors.Is(err, kafka.InconsistentGroupProtocol), errors.Is(err, wire.ErrForeign):
			return fmt.Errorf("another kind of client is using the group; stop it or choose another name: %w", err)
		}
		return err
	})
	m.last = s
	return s, err
}

func (m *member) tryJoin(ctx context.Context) (seat, error) {
	wants := wire.Subscription{Topics: m.topics, Owned: m.last.partitions, Generation: m.last.generation}
	joined, err := ask(ctx, m, &joingroup.Request{
		GroupID:            m.group,
		MemberID:           m.id,
		SessionTimeoutMS:   int32(sessionTimeout.Milliseconds()),
		RebalanceTimeoutMS: int32(rebalanceTimeout.Milliseconds()),
		ProtocolType:       protocolType,
		Protocols:          []joingroup.RequestProtocol{{Name: assignor, Metadata: wire.EncodeSubscription(wants)}},
	}, rebalanceTimeout, func(res *joingroup.Response) error {
		if res.MemberID != "" {
			m.id = res.MemberID
		}
		return wire.Code(res.ErrorCode)
	})
	if err != nil {
		return seat{}, err
	}
	s := seat{generation: joined.GenerationID}
	req := &syncgroup.Request{GroupID: m.group, GenerationID: s.generation, MemberID: m.id,
		ProtocolType: protocolType, ProtocolName: assignor}
	if joined.LeaderID == m.id {
		if req.Assignments, s.shared, err = m.lead(ctx, joined.Members); err != nil {
			return seat{}, err
		}
	}
	synced, err := ask(ctx, m, req, rebalanceTimeout, func(res *syncgroup.Response) error { return wire.Code(res.ErrorCode) })
	if err == nil {
		s.partitions, err = wire.DecodeAssignment(synced.Assignments)
	}
	return s, err
}

// keepAlive sends heartbeats until ctx ends. It calls end when the seat must be
// given up, and carries on, so that the group waits for the work under way.
func (m *member) keepAlive(ctx context.Context, s seat, end func(error)) {
	req := &heartbeat.Request{GroupID: m.group, GenerationID: s.generation, MemberID: m.id}
	for delay.For(ctx, heartbeatInterval) {
		err := retry(ctx, "reach the coordinator of group "+m.group, sessionTimeout, func() error {
			_, err := ask(ctx, m, req, 0, func(res *heartbeat.Response) error { return wire.Code(res.ErrorCode) })
			return err
		})
		switch {
		case err == nil:
		case wire.Retriable(err):
			end(errRejoin) // the session has run out, so the partitions may have a new owner
		default:
			end(err)
		}
	}
}

// leave lets the others take over without waiting for the session to run out.
func (m *member) leave(ctx context.Context) {
	if m.id == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	err := retry(ctx, "leave group "+m.group, forever, func() error {
		_, err := ask(ctx, m, &leavegroup.Request{GroupID: m.group, MemberID: m.id}, 0,
			func(res *leavegroup.Response) error { return wire.Code(res.ErrorCode) })
		return err
	})
	if err != nil && !mustRejoin(err) {
		slog.Warn("kafka: the group will notice this member's absence by itself", "error", err)
	}
}
