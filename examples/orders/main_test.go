package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/inorder/inorder/examples/internal/demo"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func runAndCheck(t *testing.T, o options) {
	t.Helper()
	var out strings.Builder
	if err := run(t.Context(), o, &out); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"gap: 3 arrived before 2",
		`4 cancel  rejected: "cancel" is not allowed in state "shipped"`,
		`order_violation_total{kind="gap",machine="order"} 100`,
		`order_violation_total{kind="illegal_transition",machine="order"} 100`,
		"ok: all 600 orders",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}

func TestEmbedded(t *testing.T) { runAndCheck(t, options{}) }

// The broker is private because the example's topic and group have fixed names.
func TestTwiceOnRealServers(t *testing.T) {
	o := options{postgres: testenv.PostgresURL(t), brokers: testenv.NewKafka(t).Addr}
	runAndCheck(t, o)
	runAndCheck(t, o)
}

func TestServe(t *testing.T) {
	port, err := testenv.FreePort()
	testenv.Check(t, err)
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() {
		defer stop()
		ended <- run(ctx, options{serve: testenv.Addr(port)}, io.Discard)
	}()
	// Only live traffic has an unknown event.
	for path, want := range map[string]string{
		"/": "order", "/healthz": "", "/metrics": `order_violation_total{kind="unknown_event",machine="order"} 1`,
	} {
		if err := demo.Await(ctx, func() error { return expectPage("http://"+testenv.Addr(port)+path, want) }); err != nil {
			t.Error(err)
		}
	}
	stop()
	testenv.Check(t, <-ended)
}

func expectPage(url, want string) error {
	response, err := http.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK || !strings.Contains(string(body), want) {
		return fmt.Errorf("%s gave %s without %q", url, response.Status, want)
	}
	return err
}
