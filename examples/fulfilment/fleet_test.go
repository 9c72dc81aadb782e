package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/examples/internal/demo"
	"github.com/inorder/inorder/internal/test/testenv"
)

// asMember, in the environment, holds a member, and makes the test binary run it.
const asMember = "FULFILMENT_TEST_MEMBER"

func TestMain(m *testing.M) {
	if spec := os.Getenv(asMember); spec != "" {
		log.Fatal(runMember(spec))
	}
	testenv.Main(m)
}

// member is one life of one process of the service.
type member struct {
	Name, Broker, Postgres string
	Ahead                  time.Duration
	// It kills itself as it handles its Fuse'th event of the type DiesOn.
	DiesOn string
	Fuse   int64

	process *testenv.Process
}

const lastWords = "killing itself"

func runMember(spec string) error {
	var m member
	if err := json.Unmarshal([]byte(spec), &m); err != nil {
		return err
	}
	slog.SetLogLoggerLevel(slog.LevelError)
	s, err := open(context.Background(), []string{m.Broker}, m.Postgres)
	if err != nil {
		return err
	}
	s.cfg.Kafka.ClientID = m.Name
	s.ahead.Store(int64(m.Ahead))
	c, err := s.newConsumer()
	if err != nil {
		return err
	}
	self, err := os.FindProcess(os.Getpid())
	if err != nil {
		return err
	}
	var calls atomic.Int64
	c.Use(func(next consumer.Handler) consumer.Handler {
		return func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
			if e.Type == m.DiesOn && calls.Add(1) == m.Fuse {
				log.Print(lastWords)
				log.Fatal(self.Kill())
			}
			return next(ctx, e, w)
		}
	})
	return c.Run(context.Background())
}

// fleet is three processes of the service.
type fleet struct {
	*testing.T
	broker, postgres string
	client           *kafka.Client
	members          [3]member
	deaths           int
}

func newFleet(t *testing.T, broker, postgres string) *fleet {
	transport := &kafka.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return &fleet{T: t, broker: broker, postgres: postgres, client: &kafka.Client{Addr: kafka.TCP(broker), Transport: transport}}
}

// start runs all three, each to die once, at a point of its own.
func (f *fleet) start(ahead time.Duration, diesOn string, fuse int64) {
	f.deaths = 0
	for i := range f.members {
		f.launch(i, member{Ahead: ahead, DiesOn: diesOn, Fuse: fuse * int64(i+2) / 2})
	}
}

func (f *fleet) launch(i int, m member) {
	m.Name, m.Broker, m.Postgres = testenv.UniqueName("member"), f.broker, f.postgres
	spec, err := json.Marshal(m)
	testenv.Check(f, err)
	self, err := os.Executable()
	testenv.Check(f, err)
	p, err := testenv.StartProcess(testenv.Spec{Name: m.Name, Path: self, Env: []string{asMember + "=" + string(spec)}})
	m.process = testenv.Own(f, p, err)
	f.members[i] = m
}

func (f *fleet) kill() {
	for _, m := range f.members {
		testenv.Check(f, m.process.Kill())
	}
}

// await replaces the members that die until check passes, and wants at least one to have.
func (f *fleet) await(check func() error) {
	f.Helper()
	testenv.Check(f, demo.Await(f.Context(), func() error {
		f.replaceDead()
		if err := errors.Join(f.evictDead(), check()); err != nil || f.deaths > 0 {
			return err
		}
		return errors.New("no process has died")
	}))
}

func (f *fleet) replaceDead() {
	for i, m := range f.members {
		select {
		case <-m.process.Exited():
			if output := m.process.Log(); !strings.Contains(output, lastWords) {
				f.Fatalf("a process ended by itself:\n%s", output)
			}
			f.deaths++
			f.launch(i, member{Ahead: m.Ahead + 5*time.Second}) // past the leases that the dead one had
		default:
		}
	}
}

// evictDead spares the group the ten seconds in which it would find out by itself.
func (f *fleet) evictDead() error {
	joined, err := f.joined()
	for _, m := range joined {
		if !f.lives(m) && err == nil {
			_, err = f.client.LeaveGroup(f.Context(), &kafka.LeaveGroupRequest{GroupID: "fulfilment", Members: []kafka.LeaveGroupRequestMember{{ID: m.MemberID}}})
		}
	}
	return err
}

func (f *fleet) awaitJoining() {
	testenv.Check(f, demo.Await(f.Context(), func() error {
		f.replaceDead()
		joined, err := f.joined()
		if n := len(slices.DeleteFunc(joined, func(m kafka.DescribeGroupsResponseMember) bool { return !f.lives(m) })); n < len(f.members) {
			return errors.Join(err, fmt.Errorf("%d processes have joined the group", n))
		}
		return nil
	}))
}

func (f *fleet) lives(joined kafka.DescribeGroupsResponseMember) bool {
	return slices.ContainsFunc(f.members[:], func(m member) bool { return m.Name == joined.ClientID })
}

func (f *fleet) joined() ([]kafka.DescribeGroupsResponseMember, error) {
	response, err := f.client.DescribeGroups(f.Context(), &kafka.DescribeGroupsRequest{GroupIDs: []string{"fulfilment"}})
	if err != nil {
		return nil, err
	}
	return response.Groups[0].Members, nil
}
