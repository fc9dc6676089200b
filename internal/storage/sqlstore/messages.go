package sqlstore

import (
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/storage"
)

// ReceiptOf returns the receipt of a message under a lock, which names the reader that holds the lock.
func ReceiptOf(lock storage.Lock) string { return FormatNumber(lock.Reader) }

// ReaderOf is the inverse of [ReceiptOf]. For any other receipt it gives zero, which is no reader.
func ReaderOf(item storage.Item) int64 { return ParseNumber(item.Receipt) }

// DeliveriesOf counts a send under a lock as a delivery.
func DeliveriesOf(m storage.Outgoing) int {
	if m.Lock.Reader != 0 {
		return 1
	}
	return 0
}

// SentItem returns the item of a message that has been stored under a key.
func SentItem(m storage.Outgoing, key string) storage.Item {
	return storage.Item{Queue: m.Queue, Key: key, Receipt: ReceiptOf(m.Lock), Body: m.Body, Deliveries: DeliveriesOf(m)}
}

// GarbageRange returns the first and the last name that an entry of Transaction.DeleteBlobs stands for.
func GarbageRange(garbage string) (first, last string) {
	if strings.HasSuffix(garbage, "/") {
		return garbage, AfterPrefix(garbage)
	}
	return garbage, garbage
}

// DueAt returns Peeked.DueAt for the due time of a row, which is in microseconds, and zero for a message without delay.
func DueAt(micros int64) time.Time {
	if micros == 0 {
		return time.Time{}
	}
	return time.UnixMicro(micros)
}
