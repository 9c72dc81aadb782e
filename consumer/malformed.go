package consumer

import (
	"context"

	"github.com/inorder/inorder/internal/store"
)

// keeper stores malformed records, one batch at a time.
type keeper struct {
	waiting queue[badEvent]
	busy    bool
}

type badEvent struct {
	m *machine
	*event
}

func (k *keeper) idle() bool { return !k.busy && k.waiting.len() == 0 }

func (p *pipeline) startKeeping() {
	k := &p.keeper
	if k.busy || k.waiting.len() == 0 {
		return
	}
	k.busy = true
	batch, _ := k.waiting.take(maxTurnBytes, func(b badEvent) int { return int(b.cost) })
	records := make([]store.BadRecord, len(batch))
	for i, b := range batch {
		records[i] = store.BadRecord{
			Ref: store.Ref{Machine: b.m.Name, Key: b.key}, Type: b.Type, Seq: b.Seq, Cause: b.malformed.Error(), Body: &b.Body,
		}
	}
	p.log.warn("a record is malformed; it is kept and consumption goes on", "machine", records[0].Machine,
		"partition", batch[0].Record.Partition.String(), "offset", batch[0].Record.Offset, "cause", records[0].Cause)
	at := p.micros
	p.offload(storeTimeout, func(ctx context.Context) func() {
		kept, err := store.KeepMalformed(ctx, p.store, records, at)
		return func() { p.kept(batch, kept, err) }
	})
}

func (p *pipeline) kept(batch []badEvent, byMachine map[string]int, err error) {
	p.keeper.busy = false
	p.storeAnswered(err)
	for _, b := range batch {
		if err == nil || b.abandoned() {
			p.finish(b.event, err == nil)
		} else {
			p.keeper.waiting.push(b)
		}
	}
	if err == nil {
		for _, m := range p.machines {
			m.counters.events.add(store.Malformed, byMachine[m.Name])
		}
	}
}
