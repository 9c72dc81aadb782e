package main

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/test/fakeregistry"
	"github.com/inorder/inorder/internal/test/testenv"
)

const framedOrders = orders + "    format: registry\n"

func registrySetting(r config.Registry) string {
	return fmt.Sprintf("registry: {url: %q, username: %s, password: %s}\n", r.URL, r.Username, r.Password)
}

// kcatString prints bytes as kcat -J does, whether or not they are UTF-8.
func kcatString(b []byte) string {
	out := []byte{'"'}
	for _, c := range b {
		if c < ' ' || c == '"' || c == '\\' {
			out = fmt.Appendf(out, `\u%04x`, c)
		} else {
			out = append(out, c)
		}
	}
	return string(append(out, '"'))
}

// framedFile holds an order's life in each format, backwards and with a repeat.
func framedFile(t *testing.T, formats ...string) string {
	var b strings.Builder
	records := fakeregistry.Records()
	for i, format := range formats {
		for j, seq := range []string{" 3", " 2", " 1", " 2"} {
			fmt.Fprintf(&b, `{"topic":"orders","partition":0,"offset":%d,"key":%s,"payload":%s}`+"\n",
				4*i+j, kcatString(records[format+" key"]), kcatString(records[format+seq]))
		}
	}
	return write(t, "events.jsonl", b.String())
}

func TestReplayWithARegistry(t *testing.T) {
	t.Parallel()
	server, file := fakeregistry.Start(t), framedFile(t, "avro", "protobuf", "json")
	s := newShell(t, registrySetting(server.Config), framedOrders)
	got := parse[ending](s, s.ok("replay", "--envelope", "--json", file))
	s.equal([]int64{got.Applied, got.Duplicate, got.States["shipped"]}, []int64{9, 3, 3})

	wrong := server.Config
	wrong.Password += "3"
	messages := newShell(t, registrySetting(wrong), framedOrders).fails(exitFailed, "replay", "--envelope", file)
	s.has(messages, "inorder: the registry refuses the login")
	s.equal(strings.Contains(messages, "hunter2"), false)
}

func TestFramedJSONNeedsNoRegistry(t *testing.T) {
	t.Parallel()
	s, file := newShell(t, "", framedOrders), framedFile(t, "json")
	s.equal(parse[ending](s, s.ok("replay", "--envelope", "--json", file)).States, counts{"shipped": 1})
	plain := newShell(t, "", orders).start(nil, "replay", "--envelope", file).exits(exitDone)
	s.has(plain.stderr.String(), "set format: registry")
}

func TestRunWithARegistry(t *testing.T) {
	t.Parallel()
	server, servers := fakeregistry.Start(t), broker(t)+"store: "+sqliteURL(t)+"\n"
	s := newShell(t, servers+registrySetting(server.Config), framedOrders)
	s.has(s.ok("publish", "--envelope", framedFile(t, "avro", "protobuf")), "Published 8 events")

	server.Status.Store(http.StatusUnauthorized)
	s.has(s.fails(exitFailed, "run"), "inorder: the registry refuses the login")

	server.Status.Store(http.StatusServiceUnavailable)
	p := s.start(nil, "run")
	s.eventually("the outage to be logged", func() bool { return strings.Contains(p.stderr.String(), "503 Service Unavailable") })
	server.Status.Store(0)
	s.reaches("o-1", "shipped 3")
	s.reaches(`{"shop":"north","number":17}`, "shipped 3")
	p.interrupt()
	s.has(p.exits(exitDone).stdout.String(), "applied 6", "malformed 0")

	// Without the format, the same keys would be other entities.
	s.has(newShell(t, servers, orders).fails(exitFailed, "run"), "record.key in format registry")
}

func TestAReplayGivesUpOnAFailingRegistry(t *testing.T) {
	server := fakeregistry.Start(t)
	server.Status.Store(http.StatusBadGateway)
	client, err := openRegistry(&config.File{Registry: server.Config})
	testenv.Check(t, err)
	ctx, giveUp := context.WithCancelCause(t.Context())
	defer giveUp(nil)
	s, r := shell{T: t}, watchRegistry(client, 50*time.Millisecond, giveUp)
	s.eventually("it to give up", func() bool {
		_, err := r.JSON(ctx, 1, nil)
		return err != nil && ctx.Err() != nil
	})
	s.has(context.Cause(ctx).Error(), "the registry keeps failing", "502")
}
