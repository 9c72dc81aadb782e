package registry_test

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/registry"
	"github.com/inorder/inorder/internal/test/fakeregistry"
)

var captured = fakeregistry.Records()

func client(tb testing.TB, cfg config.Registry, opts ...registry.Option) *registry.Client {
	tb.Helper()
	c, err := registry.New(cfg, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	return c
}

func read(tb testing.TB, c *registry.Client, framed []byte) (string, error) {
	text, err := c.JSON(tb.Context(), binary.BigEndian.Uint32(framed[1:]), framed[5:])
	return string(text), err
}

func TestRecordsOfConfluentsSerializers(t *testing.T) {
	c := client(t, fakeregistry.Start(t).Config)
	for name, want := range map[string]string{
		"avro key":        `"o-1"`,
		"avro long key":   `17`,
		"avro record key": `{"shop":"north","number":17}`,
		"avro bytes":      `"AP8="`,
		"avro 1":          `{"seq":1,"type":"create","note":"é \"a\"\u000a"}`,
		"avro 2":          `{"type":"pay","seq":2,"ship_to":null}`,
		"avro 3":          `{"type":"ship","seq":3,"ship_to":{"city":"Umeå","country":"SE"}}`,
		"avro types": `{"ok":true,"big":9223372036854775807,"ratio":0.1,"mean":"NaN","raw":"AP8=","lines":[{"a":1,"b":"x"},{}],` +
			`"price":12.50,"debt":-0.0125,"id":"00000000-0000-0000-0000-000000000001","day":"2026-03-01","clock":"12:00:00.25",` +
			`"at":"2026-03-01T12:00:00.25Z","fine":"2026-03-01T12:00:00.000001Z","local":"2026-03-01T12:00:00.25"}`,
		"json key":     `"o-3"`,
		"json 2":       `{"seq":2,"type":"pay"}`,
		"protobuf key": `{"shop":"north","number":17}`,
		"protobuf 1":   `{"seq":"1","type":"create","counts":{}}`,
		"protobuf 2": `{"seq":"2","type":"pay","at":"2026-03-01T12:00:00.250Z","ship_to":{"city":"Umeå"},` +
			`"total":{"value":"BOI=","precision":0,"scale":2},"due":{"year":2026,"month":3,"day":9},` +
			`"extra":{"@type":"type.googleapis.com/shop.Address","city":"Lyon"},"counts":{"a":1,"b":2}}`,
		"protobuf 3": `{"seq":"3","type":"ship","label":"AP8="}`,
	} {
		if got, err := read(t, c, captured[name]); err != nil || got != want {
			t.Errorf("%s: got %s, %v\nwant %s", name, got, err, want)
		}
	}
}

func TestDamagedRecordsAreTheirOwnFault(t *testing.T) {
	c := client(t, fakeregistry.Start(t).Config)
	for _, name := range []string{"avro 3", "avro types", "json 1", "protobuf 3"} {
		whole := captured[name]
		for _, damaged := range [][]byte{whole[:5], whole[:len(whole)-1], append(whole[:len(whole):len(whole)], 0xff)} {
			if got, err := read(t, c, damaged); err == nil || errors.Is(err, consumer.ErrTryLater) {
				t.Errorf("%s as %q: got %s, %v", name, damaged, got, err)
			}
		}
	}
}

func TestASchemaIsFetchedOnce(t *testing.T) {
	server := fakeregistry.Start(t)
	c := client(t, server.Config)
	if _, err := read(t, c, captured["avro 3"]); err != nil {
		t.Fatal(err)
	}
	server.Status.Store(http.StatusServiceUnavailable)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if _, err := read(t, c, captured["avro 2"]); err != nil {
				t.Error(err)
			}
		})
	}
	if group.Wait(); server.Requests.Load() != 3 {
		t.Errorf("%d requests for a schema with two references", server.Requests.Load())
	}
}

func TestFaultsOfTheRegistryWait(t *testing.T) {
	answering := func(body string) func(*fakeregistry.Server, *config.Registry) {
		return func(_ *fakeregistry.Server, cfg *config.Registry) {
			other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if strings.HasPrefix(r.URL.Path, "/subjects") {
					w.WriteHeader(http.StatusNotFound)
				}
				_, _ = fmt.Fprint(w, body)
			}))
			t.Cleanup(other.Close)
			if cfg.URL = other.URL; body == "" {
				other.Config.Handler = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
			}
		}
	}
	for want, spoil := range map[string]func(*fakeregistry.Server, *config.Registry){
		"503 Service Unavailable":  func(s *fakeregistry.Server, _ *config.Registry) { s.Status.Store(503) },
		"403 Forbidden":            func(s *fakeregistry.Server, _ *config.Registry) { s.Status.Store(403) },
		"404 Not Found to GET":     func(_ *fakeregistry.Server, cfg *config.Registry) { cfg.URL += "/elsewhere" },
		"check registry.username":  func(_ *fakeregistry.Server, cfg *config.Registry) { cfg.Password += "!" },
		"check registry.url":       answering("<html>Sign in</html>"),
		"/subjects/gone/versions/": answering(`{"schema":"\"a\"","references":[{"name":"a","subject":"gone","version":1}]}`),
		"cannot be reached":        answering(""),
	} {
		server := fakeregistry.Start(t)
		cfg := server.Config
		spoil(server, &cfg)
		c := client(t, cfg)
		_, err := read(t, c, captured["avro 1"])
		if text := fmt.Sprintf("%v %+v", err, c); !errors.Is(err, consumer.ErrTryLater) || !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("got %s; want %q", text, want)
		}
	}
}

func TestUnusableSchemas(t *testing.T) {
	for answer, want := range map[string]string{
		`{"schema":"{"}`: "the Avro schema is unusable",
		`{"schema":"import \"a.proto\";","schemaType":"PROTOBUF"}`:                 `it imports "a.proto"`,
		`{"schema":"<a/>","schemaType":"XML"}`:                                     `type is "XML"`,
		`{"schema":"\"a\"","references":[{"name":"a","subject":"a","version":1}]}`: "unusable", // it refers to itself
	} {
		server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, answer) }))
		t.Cleanup(server.Close)
		c := client(t, config.Registry{URL: server.URL}, registry.WithHTTPClient(server.Client()))
		if _, err := read(t, c, captured["avro 1"]); errors.Is(err, consumer.ErrTryLater) || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v; want %q", err, want)
		}
	}
}

func FuzzJSON(f *testing.F) {
	c := client(f, fakeregistry.Start(f).Config)
	var ids []uint32
	for _, name := range slices.Sorted(maps.Keys(captured)) {
		f.Add(uint8(len(ids)), captured[name][5:])
		ids = append(ids, binary.BigEndian.Uint32(captured[name][1:]))
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		text, err := c.JSON(t.Context(), ids[int(which)%len(ids)], data)
		if errors.Is(err, consumer.ErrTryLater) || err == nil && !json.Valid(text) {
			t.Fatalf("got %q, %v", text, err)
		}
	})
}
