package statemachine_test

import (
	"fmt"
	"log"

	"github.com/inorder/inorder/statemachine"
)

var order = statemachine.Definition{
	Name:    "order",
	Initial: "new",
	Transitions: []statemachine.Transition{
		{Event: "create", From: []string{"new"}, To: "created"},
		{Event: "pay", From: []string{"created"}, To: "paid"},
		{Event: "cancel", From: []string{"created", "paid"}, To: "cancelled"},
	},
	Ignore: []string{"viewed"},
}

func ExampleMachine_Next() {
	m, err := statemachine.New(order)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(m.Next("created", "pay"))
	fmt.Println(m.Next("cancelled", "pay"))
	fmt.Println(m.Next("paid", "viewed"))
	// Output:
	// paid legal
	// cancelled illegal
	// paid ignored
}

func ExampleMachine_Mermaid() {
	m, err := statemachine.New(order)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(m.Mermaid())
	// Output:
	// stateDiagram-v2
	//     state "new" as s0
	//     state "created" as s1
	//     state "paid" as s2
	//     state "cancelled" as s3
	//     [*] --> s0
	//     s0 --> s1: create
	//     s1 --> s2: pay
	//     s1 --> s3: cancel
	//     s2 --> s3: cancel
}
