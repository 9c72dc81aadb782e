package consumer_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/statemachine"
)

// wrappable returns a consumer with one handler, whose Run calls during and ends.
func wrappable(t *testing.T, during func(*consumer.Consumer)) (c *consumer.Consumer) {
	s, err := sqlitestore.Open(t.Context(), sqlitestore.Memory)
	testenv.Check(t, err)
	t.Cleanup(func() { testenv.Check(t, s.Close()) })
	c, err = consumer.New(consumer.Config{
		Store: s,
		Machines: []config.Machine{{Name: "door", Topics: []string{"doors"}, Initial: "shut",
			Transitions: []statemachine.Transition{{Event: "open", From: []string{"shut"}, To: "open"}}}},
		Source: &feed.Source{Topic: "doors", Next: func() (stream.Record, error) {
			during(c)
			return stream.Record{}, io.EOF
		}},
	})
	testenv.Check(t, err)
	c.Handle("door", "open", func(context.Context, consumer.Event, *consumer.Write) error { return nil })
	return c
}

func TestNilWrapperIsRefusedAtTheStart(t *testing.T) {
	c := wrappable(t, func(*consumer.Consumer) { t.Error("the consumer started") })
	c.Use(nil)
	if err := c.Run(t.Context()); err == nil || !strings.Contains(err.Error(), "Use: a nil function") {
		t.Errorf("got %v", err)
	}
}

func TestWrapperCannotBeAddedWhileRunning(t *testing.T) {
	var refusal any
	c := wrappable(t, func(c *consumer.Consumer) {
		defer func() { refusal = recover() }()
		c.Use(func(h consumer.Handler) consumer.Handler { return h })
	})
	testenv.Check(t, c.Run(t.Context()))
	if text, _ := refusal.(string); !strings.Contains(text, "before Run") {
		t.Errorf("got %v", refusal)
	}
}
