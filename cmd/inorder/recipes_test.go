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
	before, after := "null", `{"id":4,"colour":"red"}`
	if op == "d" {
		before, after = after, before
	}
	return message{fmt.Sprintf(`{"before":%s,"after":%s,"source":{"lsn":%s},"op":%q}`, before, after, lsn, op)}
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
	rows := recipe(t, "debezium-row")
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
		"an incremental snapshot": {rows,
			[]message{change("r", "null"), change("u", "200"), change("r", "null"), change("d", "900")}, 0, counts{"absent": 1}},
		"a transaction open across the snapshot": {rows, []message{change("r", "500"), change("u", "450")}, 0, counts{"present": 1}},
		"an id used again after a truncate":      {rows, []message{change("c", "100"), change("c", "300")}, 0, counts{"present": 1}},
		"a connector's restart": {rows,
			[]message{change("c", "100"), change("d", "200"), change("c", "100")}, 1, counts{"absent": 1}},
		"the same insert again, with no LSN": {rows,
			[]message{change("c", "null"), change("d", "null"), change("c", "null")}, 0, counts{"present": 1}},
		"two CloudEvents sources": {recipe(t, "cloudevents"),
			[]message{cloudEvent("/shop", "1", "01JNB0Z2", "created"), cloudEvent("/bank", "1", "0001", "paid"), cloudEvent("/bank", "1", "0001", "paid")},
			1, counts{"paid": 1}},
		"Stripe in any order": {recipe(t, "stripe"),
			[]message{
				stripeEvent("d", 9, "updated"), stripeEvent("c", 9, "updated"), stripeEvent("b", 5, "trial_will_end"),
				stripeEvent("a", 1, "created"), stripeEvent("c", 9, "updated"),
			}, 1, counts{"known": 1}},
		"one Shopify checkout": {recipe(t, "shopify"),
			[]message{shopifyDelivery("a", "orders/create"), shopifyDelivery("b", "orders/paid"), shopifyDelivery("b", "orders/paid")},
			1, counts{"paid": 1}},
	} {
		t.Run(name, func(t *testing.T) {
			var input strings.Builder
			for offset, m := range c.messages {
				testenv.Check(t, json.NewEncoder(&input).Encode(map[string]any{"offset": offset, "key": "k", "payload": m[0], "headers": m[1:]}))
			}
			s := newShell(t, "", c.machine)
			got := parse[ending](s, s.pipe(input.String(), "replay", "-", "--envelope", "--json"))
			s.equal(got.tally, tally{Applied: int64(len(c.messages)) - c.repeats, Duplicate: c.repeats, Violations: counts{}})
			s.equal(got.States, c.states)
		})
	}
}
