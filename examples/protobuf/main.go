// Command protobuf consumes Protobuf records through a decoder hook. One is
// early, one is repeated and one is not Protobuf at all. It needs no server:
//
//	go run ./examples/protobuf
//
// What a service would write is in decode.go.
package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/examples/internal/demo"
	"github.com/inorder/inorder/examples/protobuf/orderpb"
	"github.com/inorder/inorder/statemachine"
)

const topic, order = "orders", "order-1"

var machine = config.Machine{
	Name: "order", Topics: []string{topic}, Initial: "new",
	Transitions: []statemachine.Transition{
		{Event: "created", From: []string{"new"}, To: "open"},
		{Event: "paid", From: []string{"open"}, To: "ready"},
		{Event: "shipped", From: []string{"ready"}, To: "done"},
	},
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "protobuf:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, out io.Writer) error {
	brokers, stop, err := demo.Kafka(ctx, "", topic)
	if err != nil {
		return err
	}
	defer stop()
	kafka := config.Kafka{Brokers: brokers, Group: "protobuf"}
	if err := produce(ctx, kafka); err != nil {
		return err
	}
	store, err := sqlitestore.Open(ctx, sqlitestore.Memory)
	if err != nil {
		return err
	}
	defer store.Close()
	if _, err := store.DB().ExecContext(ctx, `CREATE TABLE payments (order_id text, cents integer)`); err != nil {
		return err
	}
	if err := consume(ctx, kafka, store); err != nil {
		return err
	}
	return report(ctx, store, out)
}

func produce(ctx context.Context, kafka config.Kafka) error {
	payment := &orderpb.OrderEvent{Version: 2, EventId: "b", Change: &orderpb.OrderEvent_Paid{Paid: &orderpb.Paid{Cents: 2500}}}
	records := []stream.Record{{Partition: stream.Partition{Topic: topic}, Key: []byte(order), Value: []byte("not Protobuf")}}
	for _, event := range []*orderpb.OrderEvent{
		{Version: 1, EventId: "a", Change: &orderpb.OrderEvent_Created{Created: &orderpb.Created{}}},
		{Version: 3, EventId: "c", Change: &orderpb.OrderEvent_Shipped{Shipped: &orderpb.Shipped{}}},
		payment, payment,
	} {
		event.OrderId = order
		value, err := proto.Marshal(event)
		if err != nil {
			return err
		}
		records = append(records, stream.Record{Partition: stream.Partition{Topic: topic}, Key: []byte(order), Value: value})
	}
	publisher, err := kafkaio.NewPublisher(kafka)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Publish(ctx, records...)
}

// consume runs until every record has its outcome.
func consume(ctx context.Context, kafka config.Kafka, store consumer.Store) error {
	source, err := kafkaio.NewSource(kafka)
	if err != nil {
		return err
	}
	c, err := consumer.New(consumer.Config{Machines: []config.Machine{machine}, Source: source, Store: store})
	if err != nil {
		return err
	}
	register(c)
	ctx, finish := context.WithCancel(ctx)
	defer finish()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return c.Run(ctx) })
	group.Go(func() error {
		defer finish()
		return demo.Await(ctx, func() error {
			if n := c.Stats().Machines["order"].Events; n["applied"] != 3 || n["duplicate"] != 1 || n["malformed"] != 1 {
				return fmt.Errorf("the outcomes are %v", n)
			}
			return nil
		})
	})
	return group.Wait()
}

func report(ctx context.Context, store *sqlitestore.Store, out io.Writer) error {
	orders, err := admin.New(store, machine)
	if err != nil {
		return err
	}
	steps, err := orders.History(ctx, order, 0)
	if err != nil {
		return err
	}
	for _, step := range steps {
		fmt.Fprintf(out, "%d %s: %s -> %s\n", *step.Seq, step.Type, step.From, step.To)
	}
	var cents int
	if err := store.DB().QueryRowContext(ctx, `SELECT sum(cents) FROM payments`).Scan(&cents); err != nil {
		return err
	} else if cents != 2500 {
		return fmt.Errorf("%d cents were recorded", cents)
	}
	fmt.Fprintf(out, "ok: %d cents were recorded, the repeat was dropped and the bad record was kept\n", cents)
	return nil
}
