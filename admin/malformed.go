package admin

import (
	"context"
	"fmt"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/words"
)

// retryMalformed is one request for all of the machine's malformed records, since most have no key.
func (a *Admin) retryMalformed(ctx context.Context, r Request, receipt *Receipt) error {
	if r.Where != (Filter{Reason: entity.Malformed}) || r.Source != "" {
		return fmt.Errorf("%w: malformed records have no state, type or source to select by", ErrInvalid)
	}
	records, ids, pending, err := a.entities.RequestMalformed(ctx, r.Reason, now(), r.DryRun)
	if records > 0 {
		receipt.Requested, receipt.AlreadyPending, receipt.ids = 1, pending, ids
		receipt.Sample = append(receipt.Sample, Effect{Effect: "read " + words.Count(records, "malformed record") + " again"})
	}
	return err
}
