// Package fleet runs a test binary as several members of a consumer group, which kill themselves.
package fleet

import (
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go"

	"github.com/inorder/inorder/examples/internal/demo"
	"github.com/inorder/inorder/internal/test/testenv"
)

const (
	// asMember, in the environment, holds a member, and makes the test binary run it.
	asMember  = "FLEET_MEMBER"
	lastWords = "killing itself"
)

// member is one life of one process. Its name is its Kafka client id.
type member[Spec any] struct {
	Name    string
	Spec    Spec
	process *testenv.Process
}

// Main is a TestMain that calls run in a process which a fleet has launched.
func Main[Spec any](m *testing.M, run func(name string, spec Spec) error) {
	text := os.Getenv(asMember)
	if text == "" {
		testenv.Main(m)
		return
	}
	var self member[Spec]
	if err := json.Unmarshal([]byte(text), &self); err != nil {
		log.Fatal(err)
	}
	slog.SetLogLoggerLevel(slog.LevelError)
	log.Fatal(run(self.Name, self.Spec))
}

// Die ends the process as kill -9 does.
func Die() {
	log.Print(lastWords)
	self, err := os.FindProcess(os.Getpid())
	if err == nil {
		err = self.Kill()
	}
	log.Fatal(err)
}

// Fleet is the processes of a group.
type Fleet[Spec any] struct {
	t       *testing.T
	group   string
	client  *kafka.Client
	members []member[Spec]
	// heir says what replaces one that has died.
	heir func(dead Spec) Spec
	// Deaths counts those since Start.
	Deaths int
}

// New returns one with no members.
func New[Spec any](t *testing.T, broker, group string, heir func(dead Spec) Spec) *Fleet[Spec] {
	transport := &kafka.Transport{}
	t.Cleanup(transport.CloseIdleConnections)
	return &Fleet[Spec]{t: t, group: group, heir: heir, client: &kafka.Client{Addr: kafka.TCP(broker), Transport: transport}}
}

// Start runs a process for each spec.
func (f *Fleet[Spec]) Start(specs ...Spec) {
	f.members, f.Deaths = nil, 0
	for _, spec := range specs {
		f.members = append(f.members, f.launch(spec))
	}
}

func (f *Fleet[Spec]) launch(spec Spec) member[Spec] {
	m := member[Spec]{Name: testenv.UniqueName("member"), Spec: spec}
	text, err := json.Marshal(m)
	testenv.Check(f.t, err)
	self, err := os.Executable()
	testenv.Check(f.t, err)
	p, err := testenv.StartProcess(testenv.Spec{Name: m.Name, Path: self, Env: []string{asMember + "=" + string(text)}})
	m.process = testenv.Own(f.t, p, err)
	return m
}

// Kill ends them all.
func (f *Fleet[Spec]) Kill() {
	for _, m := range f.members {
		testenv.Check(f.t, m.process.Kill())
	}
}

// Await replaces the members that die until check passes, and at least so many have.
func (f *Fleet[Spec]) Await(deaths int, check func() error) {
	f.t.Helper()
	testenv.Check(f.t, demo.Await(f.t.Context(), func() error {
		f.replaceDead()
		if err := errors.Join(f.evictDead(), check()); err != nil || f.Deaths >= deaths {
			return err
		}
		return fmt.Errorf("%d processes have died", f.Deaths)
	}))
}

func (f *Fleet[Spec]) replaceDead() {
	for i, m := range f.members {
		select {
		case <-m.process.Exited():
			if output := m.process.Log(); !strings.Contains(output, lastWords) {
				f.t.Fatalf("a process ended by itself:\n%s", output)
			}
			f.Deaths++
			f.members[i] = f.launch(f.heir(m.Spec))
		default:
		}
	}
}

// evictDead spares the group the ten seconds in which it would find out by itself.
func (f *Fleet[Spec]) evictDead() error {
	joined, err := f.joined()
	for _, m := range joined {
		if !f.lives(m) && err == nil {
			_, err = f.client.LeaveGroup(f.t.Context(), &kafka.LeaveGroupRequest{GroupID: f.group, Members: []kafka.LeaveGroupRequestMember{{ID: m.MemberID}}})
		}
	}
	return err
}

// AwaitJoining returns once all are in the group. It evicts nobody.
func (f *Fleet[Spec]) AwaitJoining() {
	testenv.Check(f.t, demo.Await(f.t.Context(), func() error {
		f.replaceDead()
		joined, err := f.joined()
		if n := len(slices.DeleteFunc(joined, func(m kafka.DescribeGroupsResponseMember) bool { return !f.lives(m) })); n < len(f.members) {
			return errors.Join(err, fmt.Errorf("%d processes have joined the group", n))
		}
		return nil
	}))
}

func (f *Fleet[Spec]) lives(joined kafka.DescribeGroupsResponseMember) bool {
	return slices.ContainsFunc(f.members, func(m member[Spec]) bool { return m.Name == joined.ClientID })
}

func (f *Fleet[Spec]) joined() ([]kafka.DescribeGroupsResponseMember, error) {
	response, err := f.client.DescribeGroups(f.t.Context(), &kafka.DescribeGroupsRequest{GroupIDs: []string{f.group}})
	if err != nil {
		return nil, err
	}
	return response.Groups[0].Members, nil
}
