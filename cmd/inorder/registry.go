package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/registry"
)

// openRegistry returns nil if the file has no registry.
func openRegistry(file *config.File) (consumer.Registry, error) {
	if file.Registry.URL == "" {
		return nil, nil
	}
	return registry.New(file.Registry)
}

// impatient is a registry that ends a command where a consumer would wait: at
// once for a wrong password, and in an outage if patience is not 0.
type impatient struct {
	consumer.Registry
	giveUp       context.CancelCauseFunc
	patience     time.Duration
	failingSince sync.Map // by schema id; a schema that has been fetched never fails again
}

func watchRegistry(r consumer.Registry, patience time.Duration, giveUp context.CancelCauseFunc) consumer.Registry {
	if r == nil {
		return nil
	}
	return &impatient{Registry: r, giveUp: giveUp, patience: patience}
}

func (r *impatient) JSON(ctx context.Context, schemaID uint32, data []byte) ([]byte, error) {
	text, err := r.Registry.JSON(ctx, schemaID, data)
	switch {
	case errors.Is(err, registry.ErrDenied):
		r.giveUp(registry.ErrDenied)
	case r.patience > 0 && errors.Is(err, consumer.ErrTryLater):
		since, _ := r.failingSince.LoadOrStore(schemaID, time.Now())
		if time.Since(since.(time.Time)) > r.patience {
			r.giveUp(fmt.Errorf("the registry keeps failing: %w", err))
		}
	}
	return text, err
}

func deniedByRegistry(ctx context.Context) bool {
	return errors.Is(context.Cause(ctx), registry.ErrDenied)
}
