package main

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/test/testenv"
)

// recipe returns the manual's machine of that name.
func recipe(t *testing.T, name string) string {
	page, err := os.ReadFile("../../docs/envelopes.md")
	testenv.Check(t, err)
	found := regexp.MustCompile("\n  - name: " + name + "\n[^`]*").Find(page)
	if found == nil {
		t.Fatalf("the manual has no machine %s", name)
	}
	return string(found)
}

// message is a record's value, and then its headers' names and values.
type message []string

func change(op, lsn string) message {
	before, after := "null", `{"id":4,"status":"open"}`
	if op == "d" {
		before, after = after, before
	}
	return message{fmt.Sprintf(`{"before":%s,"after":%s,"source":{"lsn":%s},"op":%q}`, before, after, lsn, op)}
}

func binlog(op, file string, pos, row int) message {
	return message{fmt.Sprintf(`{"source":{"file":%q,"pos":%d,"row":%d},"op":%q}`, file, pos, row, op)}
}

func cloudEvent(source, id, sequence, event string) message {
	return message{"{}", "ce_source", source, "ce_id", id, "ce_sequence", sequence, "ce_subject", "o-1", "ce_type", "com.example.order." + event}
}

func stripeEvent(id string, created int, event string) message {
	return message{fmt.Sprintf(`{"id":%q,"created":%d,"type":"customer.subscription.%s","data":{"object":{"id":"sub_1"}}}`, id, created, event)}
}

func shopifyDelivery(id, topic string) message {
	return message{`{"id":5}`, "X-Shopify-Topic", topic, "X-Shopify-Webhook-Id", id, "X-Shopify-Event-Id", "one checkout",
		"X-Shopify-Triggered-At", "2026-03-01T12:00:00.123Z"}
}

func TestRecordsAsProducersSendThemAreAllApplied(t *testing.T) {
	t.Parallel()
	rows, statuses := recipe(t, "debezium-row"), recipe(t, "debezium-status")
	const frame = "\x00\x00\x00\x00\x09"
	twoSources := []message{cloudEvent("/bank", "1", "01JNB0Z2", "paid"), cloudEvent("/shop", "1", "0001", "created"), cloudEvent("/bank", "1", "01JNB0Z2", "paid")}
	for name, c := range map[string]struct {
		machine  string
		messages []message
		repeats  int64
		states   counts
	}{
		"a byte-order mark": {orders,
			[]message{{`{"seq":1,"type":"create"}`}, {"\ufeff" + `{"seq":2,"type":"pay"}`}, {`{"seq":2,"type":"pay"}`}, {`{"seq":3.0,"type":"ship"}`}},
			1, counts{"shipped": 1}},
		"headers that are sometimes quoted": {orders + "    fields: {seq: header.seq | json, type: header.type | json | lower}",
			[]message{{"", "seq", `"1"`, "type", `"CREATE"`}, {"", "seq", "2", "type", "Pay"}}, 0, counts{"paid": 1}},
		"a key of two parts": {orders + "    fields: {key: {all: [body.shop, body.number]}}",
			[]message{
				{`{"shop":"a","number":11,"seq":1,"type":"create"}`}, {`{"shop":"a1","number":1,"seq":1,"type":"create"}`},
				{`{"shop":"a","number":12,"seq":1,"type":"create"}`}, {`{"shop":"a","number":12,"seq":2,"type":"pay"}`},
			}, 0, counts{"created": 2, "paid": 1}},
		"framed JSON": {orders + "    format: registry",
			[]message{{frame + `{"seq":2,"type":"pay"}`}, {frame + `{"seq":1,"type":"create"}`}}, 0, counts{"paid": 1}},
		"a payment before its order": {orders + "    on_illegal: defer\n    sequence: {mode: arrival}",
			[]message{{`{"type":"pay"}`}, {`{"type":"create"}`}, {`{"type":"ship"}`}}, 0, counts{"shipped": 1}},
		"a binlog that rotates": {`
  - name: binlog
    sequence: {mode: increasing}
    fields: {type: body.op, seq: {all: [body.source.file | text, body.source.pos, body.source.row]}}`,
			[]message{
				binlog("c", "log.000009", 7000, 0), binlog("u", "log.000010", 95, 0), binlog("u", "log.000010", 95, 1),
				binlog("u", "log.000010", 310, 0), binlog("u", "log.000010", 95, 0),
			}, 1, counts{"active": 1}},
		"an incremental snapshot": {rows,
			[]message{change("r", "null"), change("u", "200"), change("r", "null"), change("d", "900")}, 0, counts{"active": 1}},
		"a transaction open across the snapshot": {rows, []message{change("r", "500"), change("u", "450")}, 0, counts{"active": 1}},
		"an id used again after a truncate":      {statuses, []message{change("c", "100"), change("c", "300")}, 0, counts{"open": 1}},
		"a connector's restart": {statuses,
			[]message{change("c", "100"), change("d", "200"), change("c", "100")}, 1, counts{"absent": 1}},
		"the same insert again, with no LSN": {statuses,
			[]message{change("c", "null"), change("d", "null"), change("c", "null")}, 0, counts{"open": 1}},
		"two CloudEvents sources":                {recipe(t, "cloudevents"), twoSources, 1, counts{"paid": 1}},
		"two CloudEvents sources, with sequence": {recipe(t, "cloudevents-sequence"), twoSources, 1, counts{"paid": 1}},
		"Stripe in any order": {recipe(t, "stripe"),
			[]message{
				stripeEvent("d", 9, "updated"), stripeEvent("c", 9, "updated"), stripeEvent("b", 5, "trial_will_end"),
				stripeEvent("a", 1, "created"), stripeEvent("c", 9, "updated"),
				{`{"id":"e","type":"balance.available","data":{"object":{}}}`},
			}, 1, counts{"active": 2}},
		"one Shopify checkout, backwards": {recipe(t, "shopify"),
			[]message{shopifyDelivery("b", "orders/paid"), shopifyDelivery("a", "orders/create"), shopifyDelivery("b", "orders/paid")},
			1, counts{"paid": 1}},
		"a late Shopify payment": {recipe(t, "shopify"),
			[]message{shopifyDelivery("c", "orders/cancelled"), shopifyDelivery("a", "orders/create"), shopifyDelivery("b", "orders/paid")},
			0, counts{"cancelled": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			var input strings.Builder
			for offset, m := range c.messages {
				testenv.Check(t, json.NewEncoder(&input).Encode(map[string]any{"topic": "orders", "offset": offset, "key": `{"id":4}`, "payload": m[0], "headers": m[1:]}))
			}
			s := newShell(t, "", c.machine)
			got := parse[ending](s, s.pipe(input.String(), "replay", "-", "--envelope", "--json"))
			delete(got.Violations, "early_event")
			delete(got.Violations, "gap")
			s.equal(got.tally, tally{Applied: int64(len(c.messages)) - c.repeats, Duplicate: c.repeats, Violations: counts{}})
			s.equal(got.States, c.states)
		})
	}
}
