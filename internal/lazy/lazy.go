// Package lazy fills maps that stay nil until they are needed.
package lazy

// Put sets a key in the map that m points at, and first makes the map if it is nil.
func Put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
