package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/inorder/inorder/internal/test/testenv"
)

// crew is the processes of one run. Each reads its job from a line of standard
// input and writes messages to standard output. It waits for a further line at
// each stage, and stops when its input ends.
type crew struct {
	ctx      context.Context
	cancel   context.CancelFunc
	members  []*member
	messages chan message
	readers  sync.WaitGroup
}

type member struct {
	cmd   *exec.Cmd
	input io.WriteCloser
	done  int
}

// The stages at which the processes wait for each other.
const (
	connected = "connected" // to the database
	joined    = "joined"    // and holding an equal share of the partitions
)

// message has one of its exported fields set.
type message struct {
	Stage   string   `json:",omitempty"`
	Done    int      `json:",omitempty"` // events with a durable outcome
	Summary *summary `json:",omitempty"`

	from *member
	err  error
}

func (b *bench) startCrew(ctx context.Context, t trial, database string) (*crew, error) {
	j := job{
		Contender: t.contender, Workload: t.w.name, Machine: t.machine, Events: len(t.events), tuning: t.w.tuning,
		Kafka: b.kafka, Topic: t.topic, Group: testenv.UniqueName("bench"), Share: b.partitions / t.w.processes,
		Database: database, Redis: b.redis,
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	command := []string{self}
	if t.contender == parallelConsumer {
		if command, j.Java, err = b.javaCommand(j, t.w); err != nil {
			return nil, err
		}
	}
	if b.profile != "" && isOurs(t.contender) {
		j.Profile = filepath.Join(b.profile, t.w.name)
	}
	c := &crew{messages: make(chan message, 1024)}
	c.ctx, c.cancel = context.WithCancel(ctx)
	for range t.w.processes {
		if err := c.start(command, j); err != nil {
			c.close()
			return nil, err
		}
		j.Profile = "" // one process is enough
	}
	return c, nil
}

func (c *crew) start(command []string, j job) error {
	cmd := exec.CommandContext(c.ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	output, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	m := &member{cmd: cmd, input: input}
	c.members = append(c.members, m)
	c.readers.Go(func() { c.read(m, json.NewDecoder(output)) })
	return json.NewEncoder(input).Encode(j)
}

func (c *crew) read(m *member, output *json.Decoder) {
	defer func() { _ = m.cmd.Wait() }() // a failure shows as a missing summary
	for last := false; !last; {
		msg := message{from: m}
		if err := output.Decode(&msg); err != nil {
			msg.err = fmt.Errorf("its process ended early: %w", err)
		}
		last = msg.err != nil || msg.Summary != nil
		select {
		case c.messages <- msg:
		case <-c.ctx.Done():
			return
		}
	}
}

// until reads messages until enough returns true.
func (c *crew) until(what string, enough func(message) bool) error {
	for {
		select {
		case msg := <-c.messages:
			if msg.err != nil || enough(msg) {
				return msg.err
			}
		case <-c.ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, c.ctx.Err())
		}
	}
}

func (c *crew) await(stage string) error {
	arrived := 0
	return c.until("all to have "+stage, func(msg message) bool {
		if msg.Stage == stage {
			arrived++
		}
		return arrived == len(c.members)
	})
}

func (c *crew) release() {
	for _, m := range c.members {
		_, _ = fmt.Fprintln(m.input) // its reader reports a process that has ended
	}
}

func (c *crew) awaitEvents(n int) error {
	done := 0
	err := c.until("the last event", func(msg message) bool {
		done += msg.Done - msg.from.done
		msg.from.done = msg.Done
		return done >= n
	})
	if err != nil {
		return fmt.Errorf("after %d of %d events: %w", done, n, err)
	}
	return nil
}

func (c *crew) finish() (summaries []summary, err error) {
	for _, m := range c.members {
		_ = m.input.Close()
	}
	err = c.until("the summaries", func(msg message) bool {
		if msg.Summary != nil {
			summaries = append(summaries, *msg.Summary)
		}
		return len(summaries) == len(c.members)
	})
	return summaries, err
}

func (c *crew) pids() (pids []int) {
	for _, m := range c.members {
		pids = append(pids, m.cmd.Process.Pid)
	}
	return pids
}

// close kills the processes and waits for them.
func (c *crew) close() {
	c.cancel()
	c.readers.Wait()
}
