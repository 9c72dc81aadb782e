package consumertest

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/inorder/inorder/consumer"
)

// UseRegistry has r read the framed records that are sent from now on.
func (h *Harness) UseRegistry(r consumer.Registry) { h.registry.current = r }

// registry lets a consumer that is already made be given one.
type registry struct{ current consumer.Registry }

func (r *registry) JSON(ctx context.Context, schemaID uint32, data []byte) ([]byte, error) {
	switch {
	case r.current != nil:
		return r.current.JSON(ctx, schemaID, data)
	case json.Valid(data): // as for a consumer with no registry
		return data, nil
	}
	return nil, errors.New("it is not JSON; for Avro and Protobuf, call the harness's UseRegistry")
}
