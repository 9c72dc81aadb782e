package admin_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"sync"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// shop is an orders service whose pay handler can be made to fail, and its operator.
type shop struct {
	*admintest.Service
	*admin.Admin
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	payError error
	paid     int
}

func eachShop(t *testing.T, mode sequence.Mode, fn func(*testing.T, *shop)) {
	t.Parallel()
	admintest.EachStore(t, func(t *testing.T, store consumer.Store) { fn(t, newShop(t, store, mode)) })
}

func eachMode(t *testing.T, fn func(*testing.T, *shop)) {
	t.Parallel()
	for _, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing, sequence.Arrival} {
		t.Run(string(mode), func(t *testing.T) { eachShop(t, mode, fn) })
	}
}

func newShop(t *testing.T, store consumer.Store, mode sequence.Mode) *shop {
	s := &shop{Service: &admintest.Service{TB: t, Store: store, Machine: admintest.Orders()}, t: t, ctx: t.Context()}
	s.Machine.Sequence.Mode = mode
	s.Handlers = map[string]consumer.Handler{"pay": func(context.Context, consumer.Event, *consumer.Write) error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.payError == nil {
			s.paid++
		}
		return s.payError
	}}
	s.Admin = must(admin.New(store, s.Machine))
	return s
}

func (s *shop) payWith(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.payError = err
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func contains(t *testing.T, text any, part string) {
	t.Helper()
	if !strings.Contains(fmt.Sprint(text), part) {
		t.Errorf("%q lacks %q", fmt.Sprint(text), part)
	}
}

func show(n *sequence.Number) string {
	if n == nil {
		return "-"
	}
	return fmt.Sprint(*n)
}

func (s *shop) explain(key string) admin.Explanation {
	return must(s.Explain(s.ctx, key, admin.ExplainOptions{}))
}

// stands checks an entity against "state@seq", followed by " kind*parked" if it waits.
func (s *shop) stands(key, want string) {
	s.t.Helper()
	x := s.explain(key)
	got := x.State + "@" + show(x.Seq)
	if x.Wait != nil {
		got += fmt.Sprintf(" %s*%d", x.Wait.Kind, x.Wait.Parked)
	}
	equal(s.t, key, got, want)
}

// history checks an entity's steps. Those not applied end in ! or ~.
func (s *shop) history(key, want string) {
	s.t.Helper()
	var got []string
	for _, step := range must(s.History(s.ctx, key, 0)) {
		got = append(got, show(step.Seq)+":"+step.Type+map[string]string{"rejected": "!", "ignored": "~"}[step.Outcome])
	}
	equal(s.t, "history of "+key, strings.Join(got, " "), want)
}

// follow does what Explain's remedy number i says, which must be the command.
func (s *shop) follow(key string, i int, command string) {
	s.t.Helper()
	remedies := s.explain(key).Remedies
	if len(remedies) <= i || remedies[i].Command != command {
		s.t.Fatalf("remedy %d of %+v is not %s", i, remedies, command)
	}
	request := map[string]func(context.Context, admin.Request) (admin.Receipt, error){"skip": s.Skip, "retry": s.Retry, "reset": s.Reset}
	s.carryOut(request[remedies[i].Action](s.ctx, admin.Request{Key: key, Reason: "ticket 7"}))
}

func (s *shop) carryOut(receipt admin.Receipt, err error) {
	s.t.Helper()
	testenv.Check(s.t, err)
	s.Consume()
	equal(s.t, "requests done", must(s.Await(s.ctx, receipt)).Done, receipt.Requested)
}

func (s *shop) export(table admin.Table) (rows []map[string]any) {
	s.t.Helper()
	var out bytes.Buffer
	testenv.Check(s.t, s.Export(s.ctx, table, &out))
	for line := range bytes.Lines(out.Bytes()) {
		var row map[string]any
		testenv.Check(s.t, json.Unmarshal(line, &row))
		rows = append(rows, row)
	}
	return rows
}

func (s *shop) status() admin.Status { return must(s.Status(s.ctx)) }
