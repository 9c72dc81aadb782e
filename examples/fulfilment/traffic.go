package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
)

var (
	topics = []string{"orders", "payments", "warehouse"}
	skus   = []string{"teapot", "cup", "kettle"}
)

// story is what the three producers say about one order, and how that has to end.
type story struct {
	key string
	basket
	paid    int64
	ending  string
	records []stream.Record
}

func newStories(n int) (stories []*story) {
	for i := range n {
		s := &story{key: fmt.Sprint("order-", i+1), basket: basket{skus[i%len(skus)], int64(1 + i%4), int64(3000 + 7*i%1000)}}
		if i%10 == 0 {
			s.Price += reviewAbove
		}
		s.say("orders", "created", fmt.Sprintf(`,"sku":%q,"units":%d,"price":%d`, s.SKU, s.Units, s.Price))
		switch i % 10 {
		case 0:
			s.say("orders", "approve", "")
			s.deliver(s.Price/2, s.Price-s.Price/2)
		case 1, 2, 3:
			s.deliver(s.Price)
		case 4, 5:
			s.deliver(1000, 500, s.Price-1500)
		case 6: // pays twice
			s.deliver(s.Price, s.Price)
		case 7: // the payment and the cancellation may meet either way round
			s.pay(1000)
			s.say("orders", "cancelled", "")
			s.ending = "cancelled"
		case 8:
			s.pay(1000, 500)
			s.ending = "expired"
		case 9:
			s.ending = "expired"
		}
		stories = append(stories, s)
	}
	return stories
}

// say adds an event, with the next number of its own topic.
func (s *story) say(topic, event, members string) {
	seq := 1
	for _, r := range s.records {
		if r.Partition.Topic == topic {
			seq++
		}
	}
	s.records = append(s.records, stream.Record{
		Partition: stream.Partition{Topic: topic}, Key: []byte(s.key),
		Value: fmt.Appendf(nil, `{"seq":%d,"type":%q%s}`, seq, event, members),
	})
}

func (s *story) pay(payments ...int64) {
	for _, cents := range payments {
		s.say("payments", "captured", fmt.Sprintf(`,"cents":%d`, cents))
		s.paid += cents
	}
}

func (s *story) deliver(payments ...int64) {
	s.pay(payments...)
	s.say("warehouse", "picked", "")
	s.say("warehouse", "delivered", "")
	s.ending = "delivered"
}

// shuffle returns all the stories' records in no order at all, and a fifth of them twice.
func shuffle(stories []*story, seed uint64) (records []stream.Record) {
	random := rand.New(rand.NewPCG(seed, 0))
	for _, s := range stories {
		for _, r := range s.records {
			if records = append(records, r); random.IntN(5) == 0 {
				records = append(records, r)
			}
		}
	}
	random.Shuffle(len(records), func(i, j int) { records[i], records[j] = records[j], records[i] })
	return records
}

func publish(ctx context.Context, kafka config.Kafka, records []stream.Record) error {
	publisher, err := kafkaio.NewPublisher(kafka)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Publish(ctx, records...)
}
