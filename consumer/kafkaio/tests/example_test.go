package kafkaio_test

import (
	"context"
	"fmt"
	"log"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/fakekafka"
)

func Example() {
	broker, err := fakekafka.Start(1, "orders")
	if err != nil {
		log.Fatal(err)
	}
	defer broker.Close()
	ctx := context.Background()
	cfg := config.Kafka{Brokers: []string{broker.Addr}, Group: "orders"}

	publisher, err := kafkaio.NewPublisher(cfg)
	if err != nil {
		log.Fatal(err)
	}
	defer publisher.Close()
	orders := stream.Partition{Topic: "orders"}
	err = publisher.Publish(ctx,
		stream.Record{Partition: orders, Key: []byte("order-9"), Value: []byte(`{"seq":1,"type":"create"}`)},
		stream.Record{Partition: orders, Key: []byte("order-9"), Value: []byte(`{"seq":2,"type":"pay"}`)},
	)
	if err != nil {
		log.Fatal(err)
	}

	source, err := kafkaio.NewSource(cfg) // a consumer takes this, and runs it
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(source.Ends(ctx, []string{"orders"}))
	// Output: map[orders[0]:2] <nil>
}
