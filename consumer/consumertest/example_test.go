package consumertest_test

import (
	"fmt"

	"github.com/inorder/inorder/consumer/consumertest"
)

func ExampleScramble() {
	events := consumertest.Events("order-1", "create", "note", "pay", "note", "ship")
	delivered, _ := consumertest.Scramble(events, consumertest.Faults{Seed: 3, Delay: 0.4, Repeat: 0.3})
	for _, e := range delivered {
		fmt.Println(e.Seq, e.Type)
	}
	// Output:
	// 1 create
	// 2 note
	// 4 note
	// 5 ship
	// 3 pay
	// 3 pay
}
