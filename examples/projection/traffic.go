package main

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
)

// Each order is placed, gains three items and is shipped.
const itemsEach, eventsEach = 3, 5

func orderKey(order int) string { return fmt.Sprintf("order-%06d", order) }

func itemOf(order, seq int) item { return item{Cents: int64(100*seq + order%97), Tax: int64(7 * seq)} }

// events returns those of some orders, from one number to another.
func events(firstOrder, orders, from, to int) (records []stream.Record) {
	for seq := from; seq <= to; seq++ {
		for order := firstOrder; order < firstOrder+orders; order++ {
			it, event := itemOf(order, seq), "item_added"
			switch seq {
			case 1:
				event = "placed"
			case eventsEach:
				event = "shipped"
			}
			records = append(records, stream.Record{
				Partition: stream.Partition{Topic: "orders"}, Key: []byte(orderKey(order)),
				Value: fmt.Appendf(nil, `{"seq":%d,"type":%q,"cents":%d,"tax":%d}`, seq, event, it.Cents, it.Tax),
			})
		}
	}
	return records
}

func (s *system) publish(ctx context.Context, records []stream.Record) error {
	publisher, err := kafkaio.NewPublisher(s.cfg.Kafka)
	if err != nil {
		return err
	}
	defer publisher.Close()
	return publisher.Publish(ctx, records...)
}

// count fails unless a table has so many rows.
func (s *system) count(ctx context.Context, rows string, want int) error {
	var n int
	err := s.db.QueryRowContext(ctx, "SELECT count(*) FROM "+rows).Scan(&n)
	if err == nil && n != want {
		err = fmt.Errorf("%s has %d rows, not %d", rows, n, want)
	}
	return err
}

// audit fails unless the tables are those of a clean run over so many whole orders, and each
// item has been announced once. No relay runs, so all that was emitted is in the outbox.
func (s *system) audit(ctx context.Context, orders int) error {
	for rows, want := range map[string]int{
		"parcels": orders, "sales": itemsEach * orders, "inorder_outbox": itemsEach * orders,
		"(SELECT DISTINCT event_id FROM inorder_outbox) AS ids": itemsEach * orders,
	} {
		if err := s.count(ctx, rows, want); err != nil {
			return err
		}
	}
	rows, err := s.db.QueryContext(ctx, "SELECT order_id, seq, cents FROM sales ORDER BY order_id, seq")
	if err != nil {
		return err
	}
	defer rows.Close()
	for i := 0; rows.Next(); i++ {
		var key string
		var seq, cents int64
		if err := rows.Scan(&key, &seq, &cents); err != nil {
			return err
		}
		order, wantSeq := i/itemsEach, 2+i%itemsEach
		if it := itemOf(order, wantSeq); key != orderKey(order) || seq != int64(wantSeq) || cents != it.Cents+it.Tax {
			return fmt.Errorf("sale %d is %s/%d of %d cents, not %s/%d of %d", i, key, seq, cents, orderKey(order), wantSeq, it.Cents+it.Tax)
		}
	}
	return rows.Err()
}
