// Package inside lets the packages above taskhub reach into a hub, so that it need not export what only they use.
package inside

import "github.com/taskhub-go/durable/internal/mail"

// Office returns that of a *taskhub.Hub. Package taskhub sets it.
var Office func(hub interface{ Name() string }) *mail.Office
