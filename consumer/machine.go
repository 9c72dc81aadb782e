package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/pipeline"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// machine is a declared machine with everything that was registered for it.
type machine struct {
	config.Machine
	core     *entity.Machine
	fields   *decode.Decoder
	counters *pipeline.Counters

	handlers map[string]Handler
	pure     map[string]bool
	onReject RejectHook
	onGap    GapHook
	lookup   LookupHook
	decoder  Decoder

	onRebuild RebuildHook
	onForget  ForgetHook

	frameWarning sync.Once
}

func newMachine(declared config.Machine) (m *machine, err error) {
	m = &machine{Machine: declared.WithDefaults(), handlers: map[string]Handler{}, pure: map[string]bool{}, counters: pipeline.NewCounters()}
	m.Topics = slices.Clone(m.Topics)
	if m.core, err = compile.Machine(declared); err != nil {
		return nil, err
	}
	m.fields, err = decode.New(m.Machine)
	return m, err
}

// forRun puts the registered functions into the pipeline's terms.
func (m *machine) forRun(wrappers []func(Handler) Handler, registry Registry, log *slog.Logger) *pipeline.Machine {
	core, handlers := *m.core, maps.Clone(m.handlers)
	core.Handlers, core.OnReject, core.OnGap, core.OnUnseen = m.pure, m.onReject != nil, m.onGap != nil, m.lookup != nil
	for eventType := range handlers {
		for _, wrap := range slices.Backward(wrappers) {
			handlers[eventType] = wrap(handlers[eventType])
		}
	}
	p := &pipeline.Machine{
		Machine: &core, Topics: m.Topics, Counters: m.counters,
		Binding: store.Binding{
			Mode: string(core.Rules.Mode), Handled: len(handlers) > 0 || core.OnReject,
			KeyFields: m.fields.KeyMapping(), Sources: m.fields.SourceMapping(), Positions: m.fields.PositionMapping(),
		},
		Decode: func(_ context.Context, r *stream.Record) (decode.Event, error) {
			e, err := m.fields.Decode(r)
			if m.fields.KeptFrame(e.Key) {
				m.warnOfFrame(log)
			}
			return e, err
		},
		Call: func(ctx context.Context, key string, t *entity.Task, replay bool) ([]store.Op, entity.Output, error) {
			h := handlers[core.Table.CurrentEvent(t.Type)]
			if h == nil {
				h = handlers[entity.AnyType]
			}
			return m.call(ctx, h, key, t, replay)
		},
		Backfill: func(ctx context.Context, key, source string, gap entity.Span) ([]stream.Record, error) {
			return m.onGap(ctx, Gap{Machine: m.Name, Key: key, Source: source, From: gap.From, To: gap.To})
		},
		LookUp: func(ctx context.Context, keys []string) ([]entity.Standing, error) {
			found, err := m.lookup(ctx, slices.Clone(keys))
			if err != nil {
				return nil, err
			}
			for key, s := range found {
				if s.Seq != nil && len(m.Fields.Source) > 0 {
					return nil, fmt.Errorf("the machine has sources, so the numbers of %q belong in Sources, not Seq", key)
				}
			}
			return entity.Standings(keys, found)
		},
	}
	if m.onRebuild != nil {
		p.Clear = func(ctx context.Context) ([]store.Op, error) {
			w := new(Write)
			return store.UnstageChecked(w, m.onRebuild(ctx, w))
		}
	}
	if m.onForget != nil {
		p.Erase = func(ctx context.Context, key string) ([]store.Op, error) {
			w := new(Write)
			return store.UnstageChecked(w, m.onForget(ctx, key, w))
		}
	}
	if m.decoder != nil {
		p.Decode, p.Binding.KeyFields, p.Binding.Positions = m.decodeWithHook, store.ByDecoder, ""
	} else if m.Format != config.FormatPlain {
		p.Decode = func(ctx context.Context, r *stream.Record) (decode.Event, error) {
			return m.fields.Read(ctx, registry, r)
		}
	}
	return p
}

// warnOfFrame does not refuse the key, since a binary one may look the same.
func (m *machine) warnOfFrame(log *slog.Logger) {
	m.frameWarning.Do(func() {
		log.Warn("a key starts like a schema registry's frame, and is taken as it is; unless keys are binary, set format: registry on the machine",
			"machine", m.Name)
	})
}

func (m *machine) call(ctx context.Context, h Handler, key string, t *entity.Task, replay bool) (ops []store.Op, _ entity.Output, err error) {
	e := Event{
		Machine: m.Name, Key: key, Source: t.Source, Seq: t.Number, Type: m.core.Table.CurrentEvent(t.Type), ID: t.Body.ID, Payload: t.Body.Payload,
		From: t.From, To: t.To, Data: t.Data, Attempt: t.Attempt, Record: t.Body.Record, Replay: replay,
		resetAt: t.ResetAt, discriminant: int64(t.Seq), fingerprint: t.Fingerprint,
	}
	switch t.Seq {
	case sequence.None:
		e.discriminant = t.Digest
	case entity.ByDeadline:
		e.Deadline, e.Record, e.raisedAs = time.UnixMicro(t.DueAt), stream.Record{}, t.Type
	}
	w := &Write{replay: replay} // never reused, in case the service's code keeps it
	if t.Kind == entity.Compensate {
		err = m.onReject(ctx, e, Rejection(*t.Refusal), w)
	} else {
		err = h(ctx, e, w)
	}
	ops, err = store.UnstageChecked(w, err)
	return ops, w.output, err
}

func (m *machine) decodeWithHook(ctx context.Context, r *stream.Record) (e decode.Event, err error) {
	e.Seq = sequence.None
	defer func() {
		if err != nil && r.Value == nil && !errors.Is(err, ErrTryLater) {
			err = ErrTombstone
		}
	}()
	defer store.Recover(&err)
	d, err := m.decoder(ctx, *r)
	if err != nil {
		return e, err
	}
	found := decode.Event{Key: d.Key, Source: d.Source, Seq: d.Seq, Type: d.Type, ID: d.ID, Payload: d.Payload}
	if m.Sequence.Mode == sequence.Arrival {
		found.Seq = sequence.None
	} else if d.Position != "" {
		found.Seq = sequence.None
		if found.Wide, err = m.fields.TextPosition(d.Position); err != nil {
			return e, err
		}
	}
	if err := m.fields.Check(r, found); err != nil {
		return e, err
	}
	return found, nil
}
