package console_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/statemachine"
)

func Example() {
	store, err := sqlitestore.Open(context.Background(), sqlitestore.Memory)
	if err != nil {
		log.Fatal(err)
	}
	defer store.Close()
	machines := []config.Machine{{Name: "order", Initial: "new", Transitions: []statemachine.Transition{
		{Event: "create", From: []string{"new"}, To: "created"},
	}}}

	pages, err := console.New(console.Config{Store: store, Machines: machines})
	if err != nil {
		log.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.Handle("/ops/inorder/", pages)

	response := httptest.NewRecorder()
	mux.ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/ops/inorder/", nil))
	fmt.Println(response.Code, response.Header().Get("Content-Type"))
	// Output: 200 text/html; charset=utf-8
}
