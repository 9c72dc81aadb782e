package admin_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func Example() {
	ctx := context.Background()
	store, err := sqlitestore.Open(ctx, sqlitestore.Memory)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	machine := config.Machine{Name: "order", Initial: "new", Transitions: []statemachine.Transition{
		{Event: "create", From: []string{"new"}, To: "created"},
		{Event: "pay", From: []string{"created"}, To: "paid"},
	}}

	orders, err := admin.New(store, machine)
	if err != nil {
		log.Fatal(err)
	}
	_, err = orders.Import(ctx, func(yield func(admin.ImportRow, error) bool) {
		yield(admin.ImportRow{Line: 1, Key: "order-9", State: "paid", Seq: new(sequence.Number(2))}, nil)
	})
	if err != nil {
		log.Fatal(err)
	}

	order, err := orders.Entity(ctx, "order-9")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(order.State, *order.Seq)

	_, err = orders.Skip(ctx, admin.Request{Key: "order-9", Reason: "lost in the outage"})
	fmt.Println(err)

	if err := orders.Export(ctx, admin.Entities, os.Stdout); err != nil {
		log.Fatal(err)
	}
	// Output:
	// paid 2
	// skip "order-9": nothing to do: the entity waits for nothing
	// {"key":"order-9","seq":2,"state":"paid"}
}
