package registry_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/test/fakeregistry"
	"github.com/inorder/inorder/statemachine"
)

var order = config.Machine{Name: "order", Initial: "new", Format: config.FormatRegistry, Transitions: []statemachine.Transition{
	{Event: "create", From: []string{"new"}, To: "created"},
	{Event: "pay", From: []string{"created"}, To: "paid"},
	{Event: "ship", From: []string{"paid"}, To: "shipped"},
}}

func record(key, value string) stream.Record {
	return stream.Record{Key: captured[key], Value: captured[value]}
}

// registryFunc stands between a consumer and its registry.
type registryFunc func(ctx context.Context, id uint32, data []byte) ([]byte, error)

func (f registryFunc) JSON(ctx context.Context, id uint32, data []byte) ([]byte, error) {
	return f(ctx, id, data)
}

func harness(t *testing.T, r consumer.Registry) *consumertest.Harness {
	return consumertest.New(t, consumer.Config{Machines: []config.Machine{order}, Registry: r})
}

func TestHandlersGetJSON(t *testing.T) {
	h := harness(t, client(t, fakeregistry.Start(t).Config))
	type payment struct {
		ShipTo struct{ City string } `json:"ship_to"`
	}
	var cities []string
	h.Handle("order", "pay", consumer.JSON(func(_ context.Context, _ consumer.Event, p payment, _ *consumer.Write) error {
		cities = append(cities, p.ShipTo.City)
		return nil
	}))
	unframed := stream.Record{Key: []byte("o-1"), Value: []byte(`{"seq":1,"type":"create"}`)}
	h.SendRecords(record("avro key", "avro 3"), record("avro key", "protobuf 2"), unframed, record("avro key", "none"))
	if events := h.Counts().Events; h.State("o-1") != "shipped" || !slices.Equal(cities, []string{"Umeå"}) || events["tombstone"] != 1 {
		t.Errorf("the order is %s, after %q and %v", h.State("o-1"), cities, events)
	}
}

func TestAnOutageWaits(t *testing.T) {
	server := fakeregistry.Start(t)
	server.Status.Store(http.StatusBadGateway)
	c := client(t, server.Config)
	h := harness(t, registryFunc(func(ctx context.Context, id uint32, data []byte) ([]byte, error) {
		if server.Requests.Load() >= 3 {
			server.Status.Store(0)
		}
		return c.JSON(ctx, id, data)
	}))
	h.SendRecords(record("avro key", "avro 1"), record("avro key", "avro 2"))
	if events := h.Counts().Events; h.State("o-1") != "paid" || events["malformed"] != 0 {
		t.Errorf("the order is %s, after %v", h.State("o-1"), events)
	}
}

func TestARepeatIsKnownByItsRawBytes(t *testing.T) {
	c, space := client(t, fakeregistry.Start(t).Config), ""
	h := harness(t, registryFunc(func(ctx context.Context, id uint32, data []byte) ([]byte, error) {
		text, err := c.JSON(ctx, id, data)
		return []byte(strings.ReplaceAll(string(text), ",", ","+space)), err
	}))
	h.SendRecords(record("avro key", "avro 1"))
	space = " " // as if a library now wrote other JSON
	h.SendRecords(record("avro key", "avro 1"), record("avro key", "protobuf 1"))
	if events := h.Counts().Events; events["duplicate"] != 1 || h.Counts().Violations["conflict"] != 1 {
		t.Errorf("got %v", h.Counts())
	}
}

func decoder(tb testing.TB, format config.Format, fields config.Fields) *decode.Decoder {
	m := order
	m.Format, m.Fields = format, fields
	d, err := decode.New(m)
	if err != nil {
		tb.Fatal(err)
	}
	return d
}

func TestFramedKeys(t *testing.T) {
	c := client(t, fakeregistry.Start(t).Config)
	parts := config.All("record.key | json.shop", "record.key | json.number")
	for _, tc := range []struct {
		place string
		key   []byte
		want  string
	}{
		{"record.key", captured["avro key"], "o-1"},
		{"record.key | json", captured["avro key"], "o-1"},
		{"record.key", captured["json key"], "o-3"},
		{"record.key", captured["avro long key"], "17"},
		{"record.key", captured["protobuf key"], `{"shop":"north","number":17}`},
		{parts, captured["avro record key"], "north/17"},
		{parts, captured["protobuf key"], "north/17"},
		{"record.key", []byte("unframed"), "unframed"},
		{"record.key | int64be", []byte{0, 0, 0, 0, 1, 0, 0, 0}, "16777216"},
		{"body.type", []byte{0, 0, 0, 9, 9, 9}, "create"},
	} {
		d := decoder(t, config.FormatRegistry, config.Fields{Key: []string{tc.place}})
		if e, err := d.Read(t.Context(), c, &stream.Record{Key: tc.key, Value: captured["avro 1"]}); err != nil || e.Key != tc.want {
			t.Errorf("%s in %q: got %q, %v; want %q", tc.place, tc.key, e.Key, err, tc.want)
		}
	}
}

func TestAnUnknownSchemaIsMalformedUnlessTheRecordIsNew(t *testing.T) {
	c, d := client(t, fakeregistry.Start(t).Config), decoder(t, config.FormatRegistry, config.Fields{})
	r := &stream.Record{Key: captured["avro key"], Value: []byte{0, 0, 0, 3, 0xe7, 1}, Time: time.Now()}
	if _, err := d.Read(t.Context(), c, r); !errors.Is(err, consumer.ErrTryLater) {
		t.Errorf("a new record: %v", err)
	}
	for _, age := range []time.Duration{time.Hour, -time.Hour} {
		r.Time = time.Now().Add(-age)
		if e, err := d.Read(t.Context(), c, r); err == nil || err.Error() != "value with schema 999: the registry has no such schema" || e.Key != "o-1" {
			t.Errorf("%v old: key %q, %v", age, e.Key, err)
		}
	}
}

func TestRegistriesAreHeldToTheLimits(t *testing.T) {
	d := decoder(t, config.FormatRegistry, config.Fields{})
	for want, answer := range map[string]registryFunc{
		"limit is 16777216": func(context.Context, uint32, []byte) ([]byte, error) {
			return bytes.Repeat([]byte("1"), decode.MaxRecord+1), nil
		},
		"it is empty": func(context.Context, uint32, []byte) ([]byte, error) { return nil, nil },
		": a b\ufffd": func(context.Context, uint32, []byte) ([]byte, error) { return nil, errors.New("a\x00b\xff") },
	} {
		if _, err := d.Read(t.Context(), answer, &stream.Record{Value: captured["avro 1"]}); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func TestMissingSettingsAreNamed(t *testing.T) {
	r := &stream.Record{Key: []byte("k"), Value: captured["avro 1"]}
	for format, want := range map[config.Format]string{config.FormatPlain: "set format: registry", config.FormatRegistry: "set registry.url"} {
		if _, err := decoder(t, format, config.Fields{}).Read(t.Context(), nil, r); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

// BenchmarkDecode reads one event as JSON and as Avro, and a smaller one as Protobuf.
func BenchmarkDecode(b *testing.B) {
	c := client(b, fakeregistry.Start(b).Config)
	same, err := read(b, c, captured["avro bench"])
	if err != nil {
		b.Fatal(err)
	}
	run := func(name string, format config.Format, value []byte) {
		d, r := decoder(b, format, config.Fields{}), &stream.Record{Key: []byte("o-1"), Value: value}
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for ctx := b.Context(); b.Loop(); {
				if _, err := d.Read(ctx, c, r); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
	run("json", config.FormatPlain, []byte(same))
	run("avro", config.FormatRegistry, captured["avro bench"])
	run("protobuf", config.FormatRegistry, captured["protobuf 3"])
}

// BenchmarkConsume takes the same event through a consumer, to SQLite in memory.
func BenchmarkConsume(b *testing.B) {
	c := client(b, fakeregistry.Start(b).Config)
	same, err := read(b, c, captured["avro bench"])
	if err != nil {
		b.Fatal(err)
	}
	run := func(name string, format config.Format, value []byte) {
		b.Run(name, func(b *testing.B) {
			m := order
			m.Format = format
			h := consumertest.New(b, consumer.Config{Machines: []config.Machine{m}, Registry: c})
			records := make([]stream.Record, b.N)
			for i := range records {
				records[i] = stream.Record{Key: []byte(strconv.Itoa(i)), Value: value}
			}
			b.ResetTimer()
			if h.SendRecords(records...); h.Counts().Events["applied"] != int64(b.N) {
				b.Fatal(h.Counts())
			}
		})
	}
	run("json", config.FormatPlain, []byte(same))
	run("avro", config.FormatRegistry, captured["avro bench"])
}
