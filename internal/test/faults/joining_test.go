package faults

import (
	"context"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// lastWord is a source that reports its partition's end only as its consumer stops.
type lastWord struct{ *rereadable }

func (r lastWord) Run(ctx context.Context, _ []string, sink stream.Sink) error {
	b, _ := r.tape.from(r.tape.offset())
	a, err := sink.Assign(ctx, map[stream.Partition]stream.Checkpoint{b.Partition: {Offset: b.Next}})
	if err != nil {
		return err
	}
	<-ctx.Done()
	defer a.Close(context.WithoutCancel(ctx))
	return a.Deliver(context.WithoutCancel(ctx), b)
}

func TestMachineStoppedAsItJoinsItsGroupLosesNothing(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.feed("A1 create", "A2 pay")
	s.tune = func(c *consumer.Config) {
		c.Machines = append(c.Machines, config.Machine{Name: "audit", Topics: s.machine.Topics})
		c.Source = lastWord{&rereadable{tapeReader: c.Source.(*tapeReader)}}
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.hooks = func(c *consumer.Consumer) {
		c.DecodeWith("audit", func(ctx context.Context, _ stream.Record) (consumer.Decoded, error) {
			stop()
			<-ctx.Done()
			return consumer.Decoded{}, ctx.Err()
		})
	}
	check(t, s.consumer(&tapeReader{tape: s.tape}).Run(ctx))

	read, err := store.ReadProgress(t.Context(), store.DriverOf(s.store), "shop", "audit")
	check(t, err)
	equal(t, "how far the new machine has come", 0, read[s.tape.partition].Offset)
}
