package consumer_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

func TestADecoderMayGiveAPosition(t *testing.T) {
	t.Parallel()
	tooLong := strings.Repeat("z", 65)
	positions := []string{"b", "b\x00", "a", "b", tooLong, "\xff"}
	for mode, want := range map[sequence.Mode]struct {
		handled   []string
		malformed int64
	}{
		sequence.Increasing: {[]string{"b", "b\x00", "\xff"}, 1},
		sequence.Arrival:    {positions, 0},
		sequence.Dense:      {nil, 6},
	} {
		h := consumertest.New(t, consumer.Config{Machines: []config.Machine{{Name: "log", Topics: []string{"log"}, Sequence: config.Sequence{Mode: mode}}}})
		h.DecodeWith("log", func(_ context.Context, r stream.Record) (consumer.Decoded, error) {
			return consumer.Decoded{Key: "k", Position: string(r.Value), Type: "line", Payload: r.Value}, nil
		})
		var handled []string
		h.Handle("log", "line", func(_ context.Context, e consumer.Event, _ *consumer.Write) error {
			if handled = append(handled, string(e.Payload)); int(e.Seq) != len(handled) {
				t.Errorf("%s: event %d has the number %d", mode, len(handled), e.Seq)
			}
			return nil
		})
		for _, position := range positions {
			h.SendRecords(stream.Record{Value: []byte(position)})
		}
		if events := h.Counts().Events; !slices.Equal(handled, want.handled) || events["malformed"] != want.malformed {
			t.Errorf("%s: handled %q, with %v", mode, handled, events)
		}
	}
}
