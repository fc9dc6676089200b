// Package inside lets this module reach what a public type wraps, while users neither see it nor can convert to it.
package inside

// Box holds the inner part of a public type, which embeds it under an unexported alias.
type Box[T any] struct{ content T }

func (b *Box[T]) open() *T { return &b.content }

// Of returns the content of the [Box] that holder embeds.
func Of[T any](holder interface{ open() *T }) *T { return holder.open() }

var _ = (*Box[int]).open // the linter does not see Of use it
