package admintest

import (
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/statemachine"
)

// Workflow returns a machine with sources, which defers, and whose unpaid orders expire
// after a quarter of an hour. Its gaps time out after an hour.
func Workflow() config.Machine {
	return config.Machine{
		Name: "order", Topics: []string{"orders"}, Initial: "new", Final: []string{"shipped", "expired"},
		Fields:   config.Fields{Source: []string{"header.source"}},
		Sequence: config.Sequence{GapTimeout: time.Hour},
		Transitions: []statemachine.Transition{
			{Event: "create", From: []string{"new"}, To: "unpaid"},
			{Event: "edit", From: []string{"unpaid"}, To: "unpaid"},
			{Event: "pay", From: []string{"unpaid"}, To: "paid"},
			{Event: "expire", From: []string{"unpaid"}, To: "expired", After: 15 * time.Minute},
			{Event: "ship", From: []string{"paid"}, To: "shipped"},
		},
	}
}
