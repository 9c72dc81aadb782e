package config_test

import (
	"fmt"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func ExampleParse() {
	_, err := config.Parse("inorder.yaml", []byte(`machines:
  - name: order
    initial: new
    transitions:
      - {event: create, from: new, to: created}
      - {event: pay, from: craeted, to: paid}
`))
	fmt.Println(err)
	// Output:
	// inorder.yaml:6: machines[0].transitions[1].from[0]: unreachable state "craeted": nothing leads to it from "new"; if entities are still in it, list it in retired
}

func ExampleValidate() {
	order := config.Machine{
		Name:    "order",
		Topics:  []string{"orders"},
		Initial: "new",
		Transitions: []statemachine.Transition{
			{Event: "create", From: []string{"new"}, To: "created"},
			{Event: "pay", From: []string{"created"}, To: "paid"},
		},
		Sequence: config.Sequence{First: new(sequence.Number(0))},
	}
	err := config.Validate([]config.Machine{order})
	fmt.Println(err)

	order.Sequence.Mode = sequence.Increasing
	fmt.Println(config.Validate([]config.Machine{order}))
	// Output:
	// <nil>
	// machines[0].sequence.first: applies to mode dense only, and the mode is increasing
}
