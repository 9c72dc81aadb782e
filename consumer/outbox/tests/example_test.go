package outbox_test

import (
	"context"
	"fmt"
	"log"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/outbox"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
)

// printer stands in for a kafkaio.Publisher.
type printer struct{ done func() }

func (p printer) Publish(_ context.Context, records ...stream.Record) error {
	for _, r := range records {
		fmt.Printf("%s %s seq=%s type=%s\n", r.Partition.Topic, r.Key, r.Header("seq"), r.Header("type"))
	}
	p.done()
	return nil
}

func Example() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	store, err := sqlitestore.Open(ctx, sqlitestore.Memory)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()

	tx, err := store.DB().BeginTx(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	// The service's own writes go in the same transaction.
	for _, event := range []string{"create", "pay"} {
		if _, err := store.Append(ctx, tx, "orders", "order-7", consumer.Message{Type: event}); err != nil {
			log.Fatal(err)
		}
	}
	if err := tx.Commit(); err != nil {
		log.Fatal(err)
	}

	relay, err := outbox.NewRelay(outbox.Config{Store: store, Publisher: printer{done: cancel}})
	if err != nil {
		log.Fatal(err)
	}
	if err := relay.Run(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// orders order-7 seq=1 type=create
	// orders order-7 seq=2 type=pay
}
