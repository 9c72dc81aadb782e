package consumer_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
)

func TestFramedKeyInThePlainFormatIsTakenWithOneWarning(t *testing.T) {
	var log strings.Builder
	h := consumertest.New(t, consumer.Config{Machines: []config.Machine{{Name: "plain"}}, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, c := range []struct {
		key      string
		warnings int
	}{{"a-1", 0}, {"\x00\x00\x00\x00\x00\x00\x00\x07", 0}, {"\x00\x00\x00\x00\x01\x06a-1", 1}, {"\x00\x00\x00\x00\x01\x06a-2", 1}} {
		h.SendRecords(stream.Record{Key: []byte(c.key), Value: []byte(`{"seq":1,"type":"put"}`)})
		if got := strings.Count(log.String(), "format: registry"); got != c.warnings || h.State(c.key) != "active" {
			t.Errorf("%q is %s, after %d warnings; want %d", c.key, h.State(c.key), got, c.warnings)
		}
	}
}
