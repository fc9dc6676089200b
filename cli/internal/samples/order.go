package samples

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/taskhub-go/durable/internal/jsonfile"
	"github.com/taskhub-go/durable/internal/limit"
)

// OrderExample shows the form of an order.
const OrderExample = `{"id": "A-1001", "item": "kettle", "quantity": 2}`

const maxOrdersFile = 256 << 20

// Order is the input of [ProcessOrder].
//
//json:label sample/order
type Order struct {
	ID       OrderID `json:"id"`
	Item     string  `json:"item"`
	Quantity int     `json:"quantity"`
}

// OrderID is text, but a file may give it as a number.
type OrderID string

// UnmarshalJSON keeps a number's digits as they were written.
func (id *OrderID) UnmarshalJSON(data []byte) error {
	if data[0] >= '0' && data[0] <= '9' {
		*id = OrderID(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(id))
}

func (o Order) check() error {
	switch {
	case o.ID == "":
		return errors.New(`"id" is missing`)
	case strings.TrimSpace(o.Item) == "":
		return errors.New(`"item" is missing`)
	case o.Quantity < 1:
		return errors.New(`"quantity" is missing or less than 1`)
	}
	return limit.CheckID(string(o.ID))
}

// BuiltInOrders returns the orders that the demo ships when it is given none.
func BuiltInOrders() []Order {
	items := []string{"kettle", "desk lamp", "notebook", "umbrella", "bicycle bell", "teapot", "rucksack"}
	orders := make([]Order, 200)
	for i := range orders {
		orders[i] = Order{
			ID:       OrderID(fmt.Sprintf("order-%03d", i+1)),
			Item:     items[i%len(items)],
			Quantity: 1 + i%3,
		}
	}
	return orders
}

// ReadOrders reads JSON Lines, or a JSON array, of orders. It accepts all of them or none.
func ReadOrders(r io.Reader) ([]Order, error) {
	records, err := jsonfile.Records(r, maxOrdersFile)
	switch {
	case errors.Is(err, jsonfile.ErrSyntax):
		return nil, fmt.Errorf("%w; write one order on each line, like %s", err, OrderExample)
	case err != nil:
		return nil, err
	case len(records) == 0:
		return nil, fmt.Errorf("it holds no orders; write one on each line, like %s", OrderExample)
	}

	orders := make([]Order, len(records))
	lineOfID := map[OrderID]int{}
	for i, record := range records {
		order, err := parseOrder(record.JSON)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w; an order looks like %s", record.Line, err, OrderExample)
		}
		if first, repeated := lineOfID[order.ID]; repeated {
			const format = "line %d: order %q is on line %d too; give each order its own id"
			return nil, fmt.Errorf(format, record.Line, order.ID, first)
		}
		lineOfID[order.ID] = record.Line
		orders[i] = order
	}
	return orders, nil
}

func parseOrder(text json.RawMessage) (Order, error) {
	if text[0] != '{' {
		return Order{}, errors.New("it is not an object")
	}
	var fields struct {
		ID       OrderID
		Item     string
		Quantity json.RawMessage
	}
	err := json.Unmarshal(text, &fields)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return Order{}, fmt.Errorf("%q must be text, not this %s", strings.ToLower(wrong.Field), wrong.Value)
	}
	if err != nil {
		return Order{}, err
	}
	quantity, err := parseQuantity(fields.Quantity)
	if err != nil {
		return Order{}, err
	}
	order := Order{ID: fields.ID, Item: fields.Item, Quantity: quantity}
	return order, order.check()
}

// parseQuantity also takes 2.0, as data tools write a whole number, and "2", as spreadsheets do. A missing quantity is
// zero.
func parseQuantity(text json.RawMessage) (int, error) {
	if text == nil {
		return 0, nil
	}
	n, err := strconv.ParseFloat(strings.Trim(string(text), `"`), 64)
	if err != nil || n != math.Trunc(n) || math.Abs(n) > math.MaxInt32 {
		return 0, fmt.Errorf(`"quantity" must be a whole number up to %d, not %.40s`, math.MaxInt32, text)
	}
	return int(n), nil
}
