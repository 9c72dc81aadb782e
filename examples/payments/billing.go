package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/inorder/inorder/consumer"
)

type purchase struct {
	Cents int `json:"cents"`
}

// billing moves money for the shop. A crash between the bank's answer and the
// commit runs a handler again: the idempotency key keeps the bank from acting
// twice, and only the run that commits emits anything.
type billing struct{ bankURL string }

func (b billing) register(c *consumer.Consumer) {
	c.Handle("invoice", "place", consumer.JSON(b.charge))
	c.Handle("invoice", "return", b.refund)
}

func (b billing) charge(ctx context.Context, e consumer.Event, p purchase, w *consumer.Write) error {
	result := "charged"
	err := b.callBank(ctx, e.IdempotencyKey(), instruction{Order: e.Key, Cents: p.Cents})
	if errors.Is(err, errDeclined) {
		result = "declined"
	} else if err != nil {
		return err
	}
	w.Emit(resultsTopic, e.Key, consumer.Message{Type: result, Payload: e.Payload})
	return nil
}

func (b billing) refund(ctx context.Context, e consumer.Event, w *consumer.Write) error {
	if err := b.callBank(ctx, e.IdempotencyKey(), instruction{Order: e.Key, Refund: true}); err != nil {
		return err
	}
	w.Emit(resultsTopic, e.Key, consumer.Message{Type: "refunded"})
	return nil
}

var errDeclined = errors.New("the card was declined")

func (b billing) callBank(ctx context.Context, idempotencyKey string, in instruction) error {
	body, err := json.Marshal(in)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.bankURL, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Idempotency-Key", idempotencyKey)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return nil
	case http.StatusPaymentRequired:
		return errDeclined
	}
	return fmt.Errorf("the bank answered %s", response.Status)
}
