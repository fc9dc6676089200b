// Webhook ships an order once a payment provider's webhook says that it is paid. The program plays the provider too,
// and delivers the webhook twice.
//
//	go run ./examples/webhook
package main

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"time"

	"github.com/taskhub-go/durable/storage/sqlite"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

const (
	Checkout     = task.Orchestration[string, string]("Checkout")
	OpenPayment  = task.Activity[string, struct{}]("OpenPayment")
	ClosePayment = task.Activity[string, bool]("ClosePayment")
	Ship         = task.Activity[string, string]("Ship")
	Paid         = task.Event[struct{}]("Paid")
	Unpaid       = task.ErrorCode("Unpaid")
)

// checkout runs under the ID of its order.
func checkout(ctx *task.Context, orderID string) (string, error) {
	retry := task.Retry{MaxAttempts: 20}
	_, err := OpenPayment.Call(ctx, orderID, retry).Await()
	if err != nil {
		return "", err
	}

	_, err = Paid.Wait(ctx, task.Timeout(24*time.Hour)).Await()
	paid := err == nil
	if errors.Is(err, task.ErrTimeout) {
		// The webhook may be lost or late, so the provider decides.
		paid, err = ClosePayment.Call(ctx, orderID, retry).Await()
	}
	if err != nil {
		return "", err
	}
	if !paid {
		return "", Unpaid
	}
	return Ship.Call(ctx, orderID, retry).Await()
}

// notice is the body of the provider's webhook for a payment that has succeeded.
type notice struct {
	EventID string `json:"eventId"`
	OrderID string `json:"orderId"`
}

type webhook struct {
	hub    *taskhub.Hub
	secret []byte
}

func (h webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n, err := readSignedNotice(r, h.secret)
	if err != nil {
		http.Error(w, "bad signature or body", http.StatusBadRequest)
		return
	}

	options := &taskhub.RaiseOptions{Key: n.EventID}
	err = taskhub.Raise(r.Context(), h.hub, n.OrderID, Paid, struct{}{}, options)
	switch {
	case err == nil, errors.Is(err, taskhub.ErrFinished):
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, taskhub.ErrNotFound):
		http.Error(w, "no such order", http.StatusNotFound)
	default:
		slog.Error("the webhook was not stored", "order", n.OrderID, "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}

// readSignedNotice stands in for the check that a real provider prescribes.
func readSignedNotice(r *http.Request, secret []byte) (notice, error) {
	body, err := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	if err != nil {
		return notice{}, err
	}
	given := r.Header.Get("Signature")
	wanted := sign(body, secret)
	if !hmac.Equal([]byte(given), []byte(wanted)) {
		return notice{}, errors.New("the signature is wrong")
	}
	var n notice
	err = json.Unmarshal(body, &n)
	return n, err
}

func sign(body, secret []byte) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write(body)
	return hex.EncodeToString(mac.Sum(nil))
}

func registry() *task.Registry {
	reg := task.NewRegistry()
	Checkout.Register(reg, checkout)
	// A real OpenPayment asks the provider to collect the money, under the idempotency key of the call.
	OpenPayment.Register(reg, func(context.Context, string) (struct{}, error) { return struct{}{}, nil })
	// A real ClosePayment has the provider refuse any further payment, and reports whether the order is paid.
	ClosePayment.Register(reg, func(context.Context, string) (bool, error) { return false, nil })
	Ship.Register(reg, func(_ context.Context, orderID string) (string, error) { return "shipped " + orderID, nil })
	return reg
}

// deliver plays the provider, and returns the status of the response.
func deliver(ctx context.Context, h http.Handler, secret []byte, orderID string) int {
	body := fmt.Sprintf(`{"eventId": "event-1", "orderId": %q}`, orderID)
	request := httptest.NewRequestWithContext(ctx, http.MethodPost, "/webhooks/paid", strings.NewReader(body))
	request.Header.Set("Signature", sign([]byte(body), secret))
	response := httptest.NewRecorder()
	h.ServeHTTP(response, request)
	return response.Code
}

func main() {
	err := run(context.Background(), os.Stdout)
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	hub, err := taskhub.Open(ctx, sqlite.File("webhook.db"), nil)
	if err != nil {
		return err
	}
	defer hub.Close()
	_, err = hub.StartWorker(ctx, registry(), nil)
	if err != nil {
		return err
	}

	options := &taskhub.StartOptions{ID: "order-17", IfExists: taskhub.Join}
	order, err := taskhub.Start(ctx, hub, Checkout, "order-17", options)
	if err != nil {
		return err
	}
	secret := []byte("only for this example")
	for range 2 {
		status := deliver(ctx, webhook{hub, secret}, secret, "order-17")
		fmt.Fprintln(out, "the webhook got", status)
	}
	result, err := order.Result(ctx)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, result)
	return nil
}
