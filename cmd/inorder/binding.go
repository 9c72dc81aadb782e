package main

import (
	"context"

	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
)

// checkBinding returns the error with which the store would refuse a consumer of m.
func checkBinding(ctx context.Context, c store.Conn, m storedMachine) error {
	declared := m.WithDefaults()
	fields, err := decode.New(declared)
	if err != nil {
		return err
	}
	return store.CheckDeclared(ctx, c, m.Name, store.Binding{
		Group: m.kafka.Group, Mode: string(declared.Sequence.Mode),
		KeyFields: fields.KeyMapping(), Sources: fields.SourceMapping(), Positions: fields.PositionMapping(),
	})
}
