package view

import (
	"encoding/json"

	"github.com/taskhub-go/durable/history"
	"github.com/taskhub-go/durable/internal/replay"
)

// Item is an item of a stream.
//
//json:label output/item
type Item struct {
	Offset int64           `json:"offset"`
	Value  json.RawMessage `json:"value,omitzero"`
	Writer string          `json:"writer,omitzero"`
	Reset  bool            `json:"reset,omitzero"`
}

// OfItem returns the view of an item that has a value, or else is a reset.
func OfItem(offset int64, writer string, value history.Payload, reset bool) Item {
	return Item{Offset: offset, Value: replay.Embed(value), Writer: writer, Reset: reset}
}
