package main

import (
	"encoding/json"
	"net/http"
	"sync"
)

// cardLimit is the most cents that the bank will charge.
const cardLimit = 100_000

// instruction is a request to the bank.
type instruction struct {
	Order  string `json:"order"`
	Cents  int    `json:"cents,omitempty"`
	Refund bool   `json:"refund,omitempty"`
}

// account is what the bank has done for one order.
type account struct{ Charged, Refunds int }

// bank stands in for a payment provider. It knows a repeat by its idempotency
// key alone, and would charge an order again under another.
type bank struct {
	mu       sync.Mutex
	answers  map[string]int
	accounts map[string]account
}

func newBank() *bank { return &bank{answers: map[string]int{}, accounts: map[string]account{}} }

func (b *bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var in instruction
	key := r.Header.Get("Idempotency-Key")
	if err := json.NewDecoder(r.Body).Decode(&in); err != nil || key == "" {
		http.Error(w, "want an Idempotency-Key and an instruction", http.StatusBadRequest)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.answers[key] == 0 {
		b.answers[key] = b.carryOut(in)
	}
	w.WriteHeader(b.answers[key])
}

func (b *bank) carryOut(in instruction) (status int) {
	a := b.accounts[in.Order]
	switch {
	case in.Refund:
		a.Refunds++
	case in.Cents > cardLimit:
		return http.StatusPaymentRequired
	default:
		a.Charged += in.Cents
	}
	b.accounts[in.Order] = a
	return http.StatusOK
}

func (b *bank) account(order string) account {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.accounts[order]
}
