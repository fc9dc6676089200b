// Package inside lets this module reach what a public type wraps, which users can neither see nor convert to.
package inside

// Box holds the inner part of a public type, which embeds it under an unexported alias.
type Box[T any] struct{ content T }

func (b *Box[T]) open() *T { return &b.content }

// Of returns the content of the [Box] that holder embeds.
func Of[T any](holder interface{ open() *T }) *T { return holder.open() }

var _ = (*Box[int]).open // The linter does not see that Of uses open.
