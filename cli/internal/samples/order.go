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
		orders[i] = Order{ID: OrderID(fmt.Sprintf("order-%03d", i+1)), Item: items[i%len(items)], Quantity: 1 + i%3}
	}
	return orders
}

// ReadOrders reads JSON Lines, or a JSON array, of orders. It accepts all of them or none.
func ReadOrders(r io.Reader) ([]Order, error) {
	records, err := jsonfile.Records(r, maxOrdersFile)
	if errors.Is(err, jsonfile.ErrSyntax) {
		return nil, fmt.Errorf("%w; write one order on each line, like %s", err, OrderExample)
	} else if err != nil {
		return nil, err
	}
	if len(records) == 0 {
		return nil, fmt.Errorf("it holds no orders; write one on each line, like %s", OrderExample)
	}
	orders, lines := make([]Order, len(records)), map[OrderID]int{}
	for i, record := range records {
		orders[i], err = parseOrder(record.JSON)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w; an order looks like %s", record.Line, err, OrderExample)
		}
		id := orders[i].ID
		if first, repeated := lines[id]; repeated {
			return nil, fmt.Errorf("line %d: order %q is on line %d too; give each order its own id", record.Line, id, first)
		}
		lines[id] = record.Line
	}
	return orders, nil
}

func parseOrder(text json.RawMessage) (o Order, err error) {
	if text[0] != '{' {
		return o, errors.New("it is not an object")
	}
	// Data tools write a whole number as 2.0, and spreadsheets as "2".
	var loose struct {
		ID       OrderID
		Item     string
		Quantity json.RawMessage
	}
	err = json.Unmarshal(text, &loose)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return o, fmt.Errorf("%q must be text, not this %s", strings.ToLower(wrong.Field), wrong.Value)
	} else if err != nil {
		return o, err
	}
	o = Order{ID: loose.ID, Item: loose.Item}
	if loose.Quantity != nil {
		n, err := strconv.ParseFloat(strings.Trim(string(loose.Quantity), `"`), 64)
		if err != nil || n != math.Trunc(n) || math.Abs(n) > math.MaxInt32 {
			return o, fmt.Errorf(`"quantity" must be a whole number up to %d, not %.40s`, math.MaxInt32, loose.Quantity)
		}
		o.Quantity = int(n)
	}
	return o, o.check()
}
