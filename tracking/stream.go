package tracking

import "fmt"

// Stream describes one stream of an instance.
//
//json:label output/stream
type Stream struct {
	Name string `json:"name"`
	// Length counts the items that the stream has had, and so is the offset of the next one.
	Length int64 `json:"length"`
}

// TrimmedError says that a stream has dropped the item that a reader wants next.
type TrimmedError struct {
	// Oldest is the offset of the oldest item that the stream still has.
	Oldest int64
}

func (e *TrimmedError) Error() string {
	return fmt.Sprintf("the stream has outgrown its limit, and has dropped the items before offset %d; read from there",
		e.Oldest)
}
