//go:build !unix

package sqlite

import "github.com/taskhub-go/durable/internal/storage"

// startNotifier returns none, since Windows keeps no named pipes in folders. Its processes only poll.
func startNotifier(*db) (_ storage.Notifier, stop func()) { return nil, func() {} }
