package consumertest_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
)

// typeOnly is a registry whose one schema is an event's type as text.
type typeOnly struct{}

func (typeOnly) JSON(_ context.Context, _ uint32, data []byte) ([]byte, error) {
	return fmt.Appendf(nil, `{"seq":1,"type":%q}`, data), nil
}

func TestLoadedHarnessTakesARegistry(t *testing.T) {
	path := filepath.Join(t.TempDir(), "inorder.yaml")
	if err := os.WriteFile(path, []byte(`
registry: {url: "${UNSET_REGISTRY_URL}"}
machines:
  - {name: order, format: registry, initial: new, transitions: [{event: create, from: new, to: created}]}
`), 0o600); err != nil {
		t.Fatal(err)
	}
	h := consumertest.Load(t, path)
	framed := stream.Record{Key: []byte("a"), Value: []byte("\x00\x00\x00\x00\x07create")}
	h.SendRecords(framed, stream.Record{Key: []byte("b"), Value: []byte("\x00\x00\x00\x00\x08" + `{"seq":1,"type":"create"}`)})
	h.UseRegistry(typeOnly{})
	h.SendRecords(framed)
	if state, malformed := h.State("a"), h.Counts().Events["malformed"]; state != "created" || malformed != 1 {
		t.Errorf("the order is %q, and %d records were malformed", state, malformed)
	}
}
