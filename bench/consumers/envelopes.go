package main

import (
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/inorder/inorder/config"
)

// envelope is a way to put an event in a record, and the fields that read it.
type envelope struct {
	fields config.Fields
	wrap   func(event) *kgo.Record
}

// envelopes has plain JSON under the empty name.
var envelopes = map[string]envelope{
	"": {wrap: func(e event) *kgo.Record { return &kgo.Record{Key: []byte(e.Key), Value: e.body()} }},
	"debezium": {
		fields: config.Fields{
			Key: []string{"record.key | json.key"}, Seq: []string{"body.source.lsn"},
			Type: []string{"body.after.type", "body.op"}, Payload: []string{"body.after", "body.before"},
		},
		wrap: func(e event) *kgo.Record {
			return &kgo.Record{Key: fmt.Appendf(nil, `{"key":%q}`, e.Key), Value: fmt.Appendf(nil,
				`{"before":null,"after":%s,"source":{"version":"3.0.0.Final","connector":"postgresql","name":"shop",`+
					`"ts_ms":1700000000000,"snapshot":"false","db":"shop","schema":"public","table":"orders",`+
					`"txId":771,"lsn":%d,"xmin":null},"transaction":null,"op":"u","ts_ms":1700000000123}`, e.body(), e.Seq)}
		},
	},
	"cloudevents": {
		fields: config.Fields{
			Key: []string{"header.ce_subject", "body.subject"}, Seq: []string{"header.ce_sequence", "body.sequence"},
			Type: []string{"header.ce_type", "body.type"}, ID: []string{"header.ce_id", "body.id"},
		},
		wrap: func(e event) *kgo.Record {
			return e.withHeaders("ce_specversion", "1.0", "ce_source", "/shop", "content-type", "application/json",
				"ce_subject", e.Key, "ce_sequence", strconv.FormatInt(e.Seq, 10), "ce_type", e.Type, "ce_id", e.id())
		},
	},
	"axon": {
		fields: config.Fields{
			Key: []string{"header.axon-message-aggregate-id"}, Seq: []string{"header.axon-message-aggregate-seq | int64be"},
			Type: []string{"header.axon-message-type"}, ID: []string{"header.axon-message-id"},
		},
		wrap: func(e event) *kgo.Record {
			return e.withHeaders("axon-message-aggregate-id", e.Key, "axon-message-type", e.Type, "axon-message-id", e.id(),
				"axon-message-aggregate-seq", string(binary.BigEndian.AppendUint64(nil, uint64(e.Seq))))
		},
	},
}

// body is about 160 bytes of JSON, with members that nobody reads.
func (e event) body() []byte {
	if e.line != nil {
		return e.line
	}
	return fmt.Appendf(nil, `{"key":%q,"seq":%d,"type":%q,"amount":%d,"item":%d,"sent":%d,`+
		`"currency":"EUR","customer":{"country":"NL","tier":"standard"},"channel":"web"}`,
		e.Key, e.Seq, e.Type, e.Amount, e.Item, e.Sent)
}

func (e event) id() string { return fmt.Sprintf("%s-%021d", e.Key, e.Seq) }

func (e event) withHeaders(pairs ...string) *kgo.Record {
	r := &kgo.Record{Key: []byte(e.Key), Value: e.body()}
	for i := 0; i < len(pairs); i += 2 {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: pairs[i], Value: []byte(pairs[i+1])})
	}
	return r
}
