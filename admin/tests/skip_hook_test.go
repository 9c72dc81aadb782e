package admin_test

import (
	"context"
	"errors"
	"testing"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
)

func TestSecondSkipPassesARejectionHookThatKeepsFailing(t *testing.T) {
	eachMode(t, func(t *testing.T, s *shop) {
		const skip = "inorder skip --machine=order a"
		s.OnReject = func(context.Context, consumer.Event, consumer.Rejection, *consumer.Write) error {
			return errors.New("refunds are down")
		}
		s.Send("a", "1:create 2:ship 3:pay")
		s.stands("a", "created@1 retry*2")
		s.follow("a", 1, skip)
		s.stands("a", "created@1 retry*2")
		contains(t, s.explain("a").Remedies[1].Advice, "without its rejection hook")

		s.follow("a", 1, skip)
		s.stands("a", "paid@3")
		s.history("a", "1:create 2:ship! 3:pay")
		equal(t, "reason", s.export(admin.Rejected)[0]["reason"], any("skipped"))
	})
}
