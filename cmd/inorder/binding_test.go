package main

import (
	"context"
	"errors"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestAnotherFormOfSeqOrSourceIsRefused(t *testing.T) {
	t.Parallel()
	const startsAgain = "after a rebind old events would count as new and numbering would start again"
	store := "sqlite:" + filepath.Join(t.TempDir(), "store.db")
	replay := []string{"replay", write(t, "events.jsonl", `{"key":"k","type":"put","seq":7,"n":7,"by":"a"}`+"\n"), "--store", store, "--json"}
	with := func(fields string) shell {
		return newShell(t, "", "\n  - name: log\n    sequence: {mode: increasing}\n    fields: "+fields)
	}
	with("{seq: body.seq}").ok(replay...)
	with("{seq: [body.n, body.seq]}").ok(replay...)
	for fields, want := range map[string]string{
		"{seq: body.seq | text}":           "its seq is read as number, not text",
		"{seq: {all: [body.seq, body.n]}}": "its seq is read as number, not {all: [number, number]}",
		"{source: body.by}":                "its source is read from nowhere, not body.by",
	} {
		s := with(fields)
		s.has(s.fails(1, replay...), want, startsAgain)
	}
	s := with("{seq: body.seq | text, source: body.by}")
	s.ok("migrate", "--rebind", "--store", store)
	s.equal(parse[ending](s, s.ok(replay...)).Applied, int64(1))
	s.equal(parse[ending](s, s.ok(replay...)).Duplicate, int64(1))
	s = with("{source: body.by}")
	s.has(s.fails(1, replay...), "its seq is read as text, not number")
}

func TestCheckRefusesWhatRunWould(t *testing.T) {
	onEachStore(t, func(t *testing.T, store string) {
		settings := broker(t) + "store: " + store
		s := newShell(t, settings, users+orders)
		s.ok("publish", "--machine", "order", eventsFile(t, "a 1 create"))
		s.ok("run", "--until-idle", "1ms")
		s.ok("check", "--live")

		regrouped := newShell(t, strings.Replace(settings, "group: test", "group: other", 1), users+orders)
		for want, changed := range map[string]shell{
			`group "test" consumes it`: regrouped,
			"its sequence mode is":     newShell(t, settings, users+orders+"    sequence: {mode: increasing}"),
			"its key is read from":     newShell(t, settings, users+orders+"    fields: {key: body.id}"),
			"its source is read from":  newShell(t, settings, users+orders+"    fields: {source: body.by}"),
		} {
			refusal := changed.fails(exitFailed, "check", "--live", "--machine", "order")
			s.has(refusal, want)
			s.equal(refusal, strings.Replace(changed.fails(exitFailed, "run", "--machine", "order"), "consumer: ", "", 1))
		}
		unset := newShell(t, "kafka: {group: '${INORDER_TEST_UNSET}'}\nstore: "+store, orders)
		s.has(unset.ok("check", "--live"), "The group was not compared")

		s.has(s.fails(exitUsage, "migrate", "--rebind"), "--all-machines")
		s.has(s.fails(exitUsage, "migrate", "--all-machines"), "--rebind")
		s.has(s.fails(exitUsage, "migrate", "--rebind", "--all-machines", "--machine", "user"), "not both")
		s.has(regrouped.fails(exitFailed, "check", "--live"), `machine "user"`, `machine "order"`)
		s.has(regrouped.ok("migrate", "--rebind", "--all-machines"), `machine "user"`, `machine "order"`)
		regrouped.ok("check", "--live")
	})
}

func TestCheckAllowsForHandlersAndADecoder(t *testing.T) {
	t.Parallel()
	url := sqliteURL(t)
	settings := broker(t) + "store: " + url
	s := newShell(t, settings, orders)
	s.ok("publish", eventsFile(t, "a 1 create"))
	file, err := config.Load(s.config)
	testenv.Check(t, err)
	db, err := sqlitestore.Open(t.Context(), strings.TrimPrefix(url, "sqlite:"))
	testenv.Check(t, err)
	defer db.Close()
	source, err := kafkaio.NewSource(file.Kafka)
	testenv.Check(t, err)
	c, err := consumer.New(consumer.Config{Machines: file.Machines, Store: db, Source: source, Logger: slog.New(slog.DiscardHandler)})
	testenv.Check(t, err)
	ctx, stop := context.WithTimeout(t.Context(), patience)
	defer stop()
	c.DecodeWith("order", func(context.Context, stream.Record) (consumer.Decoded, error) {
		return consumer.Decoded{Key: "a", Seq: 1, Type: "create"}, nil
	})
	c.Handle("order", "create", func(context.Context, consumer.Event, *consumer.Write) error { stop(); return nil })
	testenv.Check(t, c.Run(ctx))
	s.equal(errors.Is(ctx.Err(), context.Canceled), true)

	s.has(s.fails(exitFailed, "run"), "a Go decoder")
	s.ok("check", "--live")
	regrouped := newShell(t, strings.Replace(settings, "group: test", "group: other", 1), orders)
	s.has(regrouped.fails(exitFailed, "check", "--live"), `group "test" consumes it`)
}
