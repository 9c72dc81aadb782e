package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/inorder/inorder/examples/internal/demo"
)

// customer has one order, which must end in a known state.
type customer struct {
	id      string
	cents   int
	ending  string
	account account
}

// newCustomers returns n of them: of every ten, one is declined and two return
// what they bought.
func newCustomers(n int) []customer {
	customers, run := make([]customer, n), strings.ToLower(rand.Text()[:6])
	for i := range customers {
		c := customer{id: fmt.Sprintf("%s-%d", run, i), cents: 1000 + i, ending: "paid", account: account{Charged: 1000 + i}}
		switch i % 10 {
		case 1, 2:
			c.ending, c.account.Refunds = "refunded", 1
		case 3:
			c.cents, c.ending, c.account = cardLimit+1, "declined", account{}
		}
		customers[i] = c
	}
	return customers
}

// goShopping sees every order to its ending, then checks the bank's books.
func goShopping(ctx context.Context, shopURL string, b *bank, customers []customer) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for _, c := range customers {
		group.Go(func() error { return demo.Await(ctx, func() error { return c.step(ctx, shopURL+"/orders/"+c.id) }) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for _, c := range customers {
		if got := b.account(c.id); got != c.account {
			return fmt.Errorf("order %s: the bank has %+v, not %+v", c.id, got, c.account)
		}
	}
	return nil
}

// step looks at the order, and acts if it is the customer's turn. It fails until
// the order has ended.
func (c customer) step(ctx context.Context, url string) error {
	status, state, err := request(ctx, http.MethodGet, url, "")
	switch {
	case err != nil || state == c.ending:
		return err
	case status == http.StatusNotFound:
		_, _, err = request(ctx, http.MethodPost, url+"/place", fmt.Sprintf(`{"cents": %d}`, c.cents))
	case state == "paid":
		_, _, err = request(ctx, http.MethodPost, url+"/return", "")
	}
	if err != nil {
		return err
	}
	return fmt.Errorf("order %s is %q, not %q", c.id, state, c.ending)
}

func request(ctx context.Context, method, url, body string) (status int, answer string, err error) {
	r, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	response, err := client.Do(r)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, strings.TrimSpace(string(text)), err
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
