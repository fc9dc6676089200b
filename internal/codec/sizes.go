package codec

import "github.com/taskhub-go/durable/internal/storage"

const (
	// codecGrowth is what a codec may add to a value, if that value is still to fit where the clear one did.
	codecGrowth = 128
	// growth is that with the rest of an encoded text.
	growth = len(prefix) + maxKeyIDChars + 2 + codecGrowth
)

// traitsForClear returns the limits within which a clear payload is sure to meet the store's own once it is encoded.
// Messages need none, since their size is judged after the encoding.
func traitsForClear(t storage.Traits) storage.Traits {
	room := t.PayloadBytes
	if t.PayloadUnits > 0 {
		room = min(room, t.PayloadUnits) // Each byte of an encoded text is one unit.
	}
	t.PayloadBytes = max(base64URL.DecodedLen(room)-growth, 0)
	return t
}

// HoldsState reports whether the State of a head is small enough to be tracked as it is. Each value in it grows.
func HoldsState(hub *storage.Hub, state string) bool {
	if !hub.Traits.Holds(state) {
		return false
	}
	if !IsWrapped(hub) || !stateShape.mayOccurIn(state) {
		return true
	}
	size := len(state)
	rewrite(state, stateShape, func(value string, _ *shape) string {
		size += growth
		return value
	})
	return size <= hub.Traits.PayloadBytes
}
