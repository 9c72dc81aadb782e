package decode

import (
	"errors"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

type sample struct {
	record *stream.Record
	want   Event // zero for a tombstone
}

const (
	openRow = `{"id":7,"status":"open","total":"12.50"}`
	paidRow = `{"id":7,"status":"paid","total":"12.50"}`
	schema  = `{"type":"struct","fields":[{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"},{"type":"string","optional":true,"field":"status"}],"optional":true,"field":"after"}],"optional":false,"name":"shop.public.orders.Envelope"}`

	logged       = `{"file":"log.07","offset":402,"type":"put"}`
	shopOrder    = `{"shop":"North","number":17,"seq":1,"type":"open"}`
	structured   = `{"specversion":"1.0","id":"e2","source":"/shop","type":"com.example.order.paid","subject":"o-1","sequence":"010","data":{"total":42}}`
	orderCreated = `{"notificationType":"Message","projectKey":"shop","id":"m1","version":1,"sequenceNumber":1,"resource":{"typeId":"order","id":"o-1"},"resourceVersion":1,"type":"OrderCreated","order":{"id":"o-1","type":"Order"}}`
	tooLarge     = `{"notificationType":"Message","id":"m2","sequenceNumber":2,"resource":{"typeId":"order","id":"o-1"},"payloadNotIncluded":{"reason":"too large","payloadType":"OrderStateChanged"}}`
	subscription = `{"id":"sub_1","object":"subscription","created":1600000000,"status":"active"}`
	shopifyOrder = `{"id":820982911946154508,"email":"a@example.com","line_items":[{"id":1,"price":"9.00"}]}`
)

func change(op, before, after, lsn string) string {
	return `{"before":` + before + `,"after":` + after + `,"source":{"version":"3.0.0.Final","connector":"postgresql","name":"shop","ts_ms":1700000000000,"snapshot":"false","db":"shop","schema":"public","table":"orders","txId":555,"lsn":` + lsn + `,"xmin":null},"op":"` + op + `","ts_ms":1700000000123}`
}

var (
	created = change("c", "null", openRow, "10")
	updated = change("u", openRow, paidRow, "9007199254740993")
	deleted = change("d", paidRow, "null", "9007199254740999")
)

func wrapped(payload string) string { return `{"schema":` + schema + `,"payload":` + payload + `}` }

func stripe(id, typ string) *stream.Record {
	return record("", `{"id":"`+id+`","object":"event","created":1686089970,"data":{"object":`+subscription+`},"livemode":false,"request":{"id":null},"type":"`+typ+`"}`)
}

// samples holds, for each machine in docs/envelopes.md, one entity's life.
var samples = map[string][]sample{
	"shop-order": {
		{record("", shopOrder), event("north/17", 1, "open", "", shopOrder)},
	},
	"log-position": {
		{record("k", logged), Event{Key: "k", Seq: sequence.None, Wide: "tlog.07\x00n\x03402", Type: "put", Payload: []byte(logged)}},
	},
	"debezium-row": {
		{record(`{"id":7}`, created), event("orders/7", sequence.None, "c", `{"id":7}/10/c`, created)},
		{record(`{"payload":{"id":7}}`, wrapped(updated)), event("orders/7", sequence.None, "u", `{"payload":{"id":7}}/9007199254740993/u`, updated)},
		{record(`{"sku":7}`, deleted), event(`orders/{"sku":7}`, sequence.None, "d", `{"sku":7}/9007199254740999/d`, deleted)},
		{record(`{"id":7}`, null), Event{}},
	},
	"debezium-binlog": {
		{record(`{"id":7}`, `{"after":`+openRow+`,"source":{"file":"log.07","pos":402,"row":1},"op":"c"}`), Event{Key: `orders/{"id":7}`, Seq: sequence.None, Wide: "tlog.07\x00n\x03402n\x011", Type: "c", Payload: []byte(openRow)}},
	},
	"debezium-status": {
		{record(`{"id":7}`, created), event(`orders/{"id":7}`, sequence.None, "open", "10/c", openRow)},
		{record(`{"id":7}`, updated), event(`orders/{"id":7}`, sequence.None, "paid", "9007199254740993/u", paidRow)},
		{record(`{"id":7}`, deleted), event(`orders/{"id":7}`, sequence.None, "d", "9007199254740999/d", paidRow)},
		{record(`{"id":7}`, null), Event{}},
	},
	"debezium-outbox": {
		{record("1", `"{\"id\": 1, \"note\": \"a\\nb\"}"`, "id", "e1", "eventType", "OrderCreated"), event("1", sequence.None, "OrderCreated", "e1", `{"id": 1, "note": "a\nb"}`)},
		{record("1", `{"id":1}`, "id", "e2", "eventType", "OrderShipped"), event("1", sequence.None, "OrderShipped", "e2", `{"id":1}`)},
	},
	"debezium-outbox-wrapped": {
		{record(`{"schema":{"type":"string"},"payload":"1"}`, `{"schema":{"type":"string"},"payload":"{\"id\":1}"}`, "id", "e1", "eventType", "OrderCreated"), event("1", sequence.None, "OrderCreated", "e1", `{"id":1}`)},
	},
	"cloudevents": {
		{record("", "\x08\x96\x01", "ce_specversion", "1.0", "ce_source", "shop", "ce_id", "e1", "ce_type", "com.example.order.created", "ce_subject", "o-1", "ce_sequence", "009"), event("o-1", sequence.None, "com.example.order.created", "shop/e1", "\x08\x96\x01")},
		{record("", structured, "content-type", "application/cloudevents+json"), event("o-1", sequence.None, "com.example.order.paid", "%2Fshop/e2", structured)},
	},
	"cloudevents-sequence": {
		{record("", "{}", "ce_source", "shop", "ce_id", "e1", "ce_type", "com.example.order.created", "ce_subject", "o-1", "ce_sequence", "009"), Event{Key: "o-1", Source: "shop", Seq: sequence.None, Wide: "t009\x00", Type: "com.example.order.created", ID: "e1", Payload: []byte("{}")}},
		{record("", structured), Event{Key: "o-1", Source: "/shop", Seq: sequence.None, Wide: "t010\x00", Type: "com.example.order.paid", ID: "e2", Payload: []byte(structured)}},
	},
	"axon": {
		{record("", "<issued/>", "axon-message-id", "m1", "axon-message-type", "com.example.CardIssued", "axon-message-aggregate-id", "c-1", "axon-message-aggregate-seq", "\x00\x00\x00\x00\x00\x00\x00\x00"), event("c-1", 0, "com.example.CardIssued", "m1", "<issued/>")},
		{record("", "<redeemed/>", "axon-message-id", "m2", "axon-message-type", "com.example.CardRedeemed", "axon-message-aggregate-id", "c-1", "axon-message-aggregate-seq", "\x00\x00\x00\x00\x00\x00\x01\x80"), event("c-1", 384, "com.example.CardRedeemed", "m2", "<redeemed/>")},
	},
	"commercetools": {
		{record("", orderCreated), event("o-1", 1, "OrderCreated", "m1", orderCreated)},
		{record("", tooLarge), event("o-1", 2, "OrderStateChanged", "m2", tooLarge)},
	},
	"stripe": {
		{stripe("evt_1", "customer.subscription.created"), event("sub_1", sequence.None, "customer.subscription.created", "evt_1", `"sub_1"`)},
		{stripe("evt_2", "customer.subscription.updated"), event("sub_1", sequence.None, "customer.subscription.updated", "evt_2", `"sub_1"`)},
	},
	"shopify": {
		{record("", shopifyOrder, "X-Shopify-Topic", "orders/create", "X-Shopify-Webhook-Id", "e1", "X-Shopify-Triggered-At", "2023-03-29T18:00:27.877041743Z"), event("820982911946154508", sequence.None, "orders/create", "e1", shopifyOrder)},
		{record("", shopifyOrder, "x-shopify-topic", "orders/paid", "x-shopify-webhook-id", "e2", "x-shopify-triggered-at", "2023-03-29T18:00:28Z"), event("820982911946154508", sequence.None, "orders/paid", "e2", shopifyOrder)},
	},
}

func documented(tb testing.TB) map[string]config.Machine {
	tb.Helper()
	page, err := os.ReadFile("../../docs/envelopes.md")
	if err != nil {
		tb.Fatal(err)
	}
	machines := map[string]config.Machine{}
	for _, block := range regexp.MustCompile("(?s)```yaml(.*?)```").FindAllSubmatch(page, -1) {
		f, err := config.Parse("envelopes.md", block[1])
		if err != nil {
			tb.Fatal(err)
		}
		machines[f.Machines[0].Name] = f.Machines[0]
	}
	if got, want := slices.Sorted(maps.Keys(machines)), slices.Sorted(maps.Keys(samples)); !slices.Equal(got, want) {
		tb.Fatalf("the page has %q, and there are samples for %q", got, want)
	}
	return machines
}

func TestDocumentedEnvelopes(t *testing.T) {
	for name, m := range documented(t) {
		d := decoder(t, m)
		machine, err := m.Compile()
		if err != nil {
			t.Fatal(err)
		}
		state := machine.Initial()
		for i, s := range samples[name] {
			s.record.Partition.Topic = "orders"
			got, err := d.Decode(s.record)
			if s.want.Key == "" && errors.Is(err, ErrTombstone) {
				continue
			}
			if err != nil || !reflect.DeepEqual(got, s.want) {
				t.Fatalf("%s %d: got %s, %v; want %s", name, i, show(got), err, show(s.want))
			}
			var verdict statemachine.Verdict
			if state, verdict = machine.Next(state, got.Type); verdict != statemachine.Legal {
				t.Errorf("%s %d: %v", name, i, verdict)
			}
		}
	}
}

func BenchmarkDecode(b *testing.B) {
	run := func(name string, m config.Machine, r *stream.Record) {
		d := decoder(b, m)
		r.Partition.Topic = "orders"
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(r.Size()))
			for b.Loop() {
				if _, err := d.Decode(r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	plain := config.Machine{Ignore: []string{"create"}}
	body := `{"key":"o-38735","seq":1,"type":"create","time":"2000-01-01T00:00:00Z","data":{"article":158,"points":0,"class":"A","coupon":"none","total":12.5}}`
	run("plain", plain, record("o-38735", body))
	run("headers", plain, record("o-38735", body, "seq", "1", "type", "create"))
	machines := documented(b)
	for _, name := range slices.Sorted(maps.Keys(machines)) {
		run(name, machines[name], samples[name][0].record)
	}
	run("debezium-row-wrapped", machines["debezium-row"], samples["debezium-row"][1].record)
	run("cloudevents-structured", machines["cloudevents"], samples["cloudevents"][1].record)
}
