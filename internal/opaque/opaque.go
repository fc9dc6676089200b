// Package opaque turns a place in a listing into a token that a user can keep and put in a URL, and back again.
package opaque

import (
	"encoding/base64"
	"encoding/json"
	"strings"
)

// Token returns the prefix, followed by the value as JSON in base64. The value may hold only text, numbers, flags
// and times.
func Token[T comparable](prefix string, value T) string {
	text, _ := json.Marshal(value) // Such a value always encodes.
	return prefix + base64.RawURLEncoding.EncodeToString(text)
}

// Parse is the inverse of [Token]. For any other text it returns the zero value and false.
func Parse[T comparable](prefix, token string) (_ T, ok bool) {
	var value, zero T
	encoded, hasPrefix := strings.CutPrefix(token, prefix)
	text, err := base64.RawURLEncoding.DecodeString(encoded)
	if !hasPrefix || err != nil {
		return zero, false
	}
	if err := json.Unmarshal(text, &value); err != nil {
		return zero, false
	}
	return value, true
}
