package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
)

// goDecoder is the key mapping of a machine that has a consumer.Decoder.
const goDecoder = "a Go decoder"

// checkBinding returns the error with which the store would refuse a consumer of m. A file does
// not say whether that has handlers or a decoder, so it is taken to have what the last one had.
func checkBinding(ctx context.Context, c store.Conn, m storedMachine) error {
	if era, err := store.ReadEra(ctx, c, m.Name); err != nil {
		return err
	} else if era.Stage.Gone() {
		return fmt.Errorf("machine %q: %w: it was dropped. Take it out of the config", m.Name, store.ErrBound)
	}
	declared := m.WithDefaults()
	fields, err := decode.New(declared)
	if err != nil {
		return err
	}
	b := store.Binding{
		Group: m.kafka.Group, Mode: string(declared.Sequence.Mode),
		KeyFields: fields.KeyMapping(), Sources: fields.SourceMapping(), Positions: fields.PositionMapping(),
	}
	err = store.CheckBinding(ctx, c, m.Name, b)
	if errors.Is(err, store.ErrBound) && strings.Contains(err.Error(), goDecoder) {
		b.KeyFields, b.Positions = goDecoder, ""
		err = store.CheckBinding(ctx, c, m.Name, b)
	}
	if errors.Is(err, store.ErrBound) { // handlers are compared last, so any other difference is found again
		b.Handled = true
		err = store.CheckBinding(ctx, c, m.Name, b)
	}
	return err
}
