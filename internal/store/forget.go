package store

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"strings"

	"github.com/inorder/inorder/internal/entity"
)

// ErrForgotten reports a key that was erased, and can have no entity again.
var ErrForgotten = errors.New("the key was forgotten")

const notForgotten = "NOT EXISTS (SELECT 1 FROM inorder_forgotten WHERE digest = @digest AND machine = @machine)"

var (
	askDigest = newQuestion("digest:bytea", "SELECT @i, @key FROM inorder_forgotten WHERE digest = @digest AND machine = @machine", func() ([]any, func(subject) error) {
		return []any{new([]byte)}, func(s subject) error { s.of.Forgotten = true; return nil }
	})
	// It waits for whoever writes or creates the entity, and has later ones wait.
	seizeRow = NewInsert("inorder_entities", RefParams+"state:text version revision seq steps:bytea",
		"ON CONFLICT (key, machine) DO UPDATE SET revision = excluded.revision")
	insertForgotten   = NewInsert("inorder_forgotten", "digest:bytea machine:text at", "ON CONFLICT DO NOTHING")
	deleteMalformedOf = deleteKey("inorder_malformed")
)

func (e *Era) forgets() bool { return e != nil && e.Secret != "" }

func (e *Era) digest(key string) string {
	if !e.forgets() {
		return ""
	}
	mac := hmac.New(sha256.New, []byte(e.Secret))
	mac.Write([]byte(key))
	return string(mac.Sum(nil)[:16])
}

// askForgotten asks about an entity that has no row, if its machine has forgotten any.
func (qs *questions) askForgotten(s *entity.Snapshot, secret string) {
	if secret != "" && s.Row.Revision == 0 {
		qs.ask(askDigest, s).Text((&Era{Secret: secret}).digest(s.Key))
	}
}

// findForgotten returns snapshots that say only which of the keys are.
func (es Entities) findForgotten(ctx context.Context, c Conn, keys []string) ([]*entity.Snapshot, error) {
	era, err := ReadEra(ctx, c, es.Machine.Name)
	if err != nil {
		return nil, err
	}
	var qs questions
	snapshots := es.snapshots(keys)
	for _, s := range snapshots {
		qs.askForgotten(s, era.Secret)
	}
	return snapshots, qs.answer(ctx, c)
}

// IsForgotten reports whether a key is.
func (es Entities) IsForgotten(ctx context.Context, key string) (bool, error) {
	found, err := es.findForgotten(ctx, es, []string{key})
	return err == nil && found[0].Forgotten, err
}

// Forget erases a key from the machine's tables, in one transaction with what a hook has
// staged. Its digest stays, and a record of the deed in which the key is not named.
func (es Entities) Forget(ctx context.Context, key, reason string, now entity.Micros, ops []Op) error {
	ref, err := Ref{es.Machine.Name, key}, errBusy
	for (errors.Is(err, errBusy) || errors.Is(err, ErrOutdated)) && ctx.Err() == nil {
		var era Era
		if era, err = es.keepSecret(ctx); err != nil {
			return err
		}
		// Only in that era, since a failover may lose the secret.
		err = es.commitWith(ctx, &era, func() []*Set {
			return append(append([]*Set{seizeRow.Set(1).Ref(ref).Text("").Int(0, 0, 0).Text("")}, erase(ref)...),
				deleteMalformedOf.Set(1).Ref(ref), insertForgotten.Set(1).Text(era.digest(key), ref.Machine).Int(now),
				es.done(Forget, strings.ReplaceAll(reason, key, "[key]"), "forgot a key", now))
		}, ops)
	}
	if err != nil {
		return err
	}
	return es.SweepUp(ctx, key)
}

// SweepUp ends a Forget with what its transaction cannot do. It can be repeated.
func (es Entities) SweepUp(ctx context.Context, key string) error {
	// Whoever was storing a malformed record meanwhile may not have seen the digest.
	return errors.Join(es.Run(ctx, deleteMalformedOf.Set(1).Ref(Ref{es.Machine.Name, key})), es.forgetNumbers(ctx, key))
}

// keepSecret returns an era that has one. Consumers start to look for digests with that era.
func (es Entities) keepSecret(ctx context.Context) (Era, error) {
	for {
		if era, err := ReadEra(ctx, es, es.Machine.Name); err != nil || era.forgets() {
			return era, err
		}
		if _, err := es.Exec(ctx, insertBinding, es.Machine.Name); err != nil {
			return Era{}, err
		}
		if _, err := es.Exec(ctx, "UPDATE inorder_bindings SET secret = $2, era = era + 1"+ofMachine+"AND secret IS NULL", es.Machine.Name, []byte(rand.Text())); err != nil {
			return Era{}, err
		}
	}
}
