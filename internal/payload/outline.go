package payload

import (
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Outline is a small summary of a payload, by which a value can be known again after its type has gained or lost
// fields. It maps a hash of each field's path to a hash of the values there. Its JSON form is stored.
type Outline map[string]string

// mostPaths bounds an outline. Only a large map has more, since the elements of an array share their paths.
const mostPaths = 256

// OutlineOf outlines a text. One that is not JSON, or has too many paths, counts as a single value.
func OutlineOf(text string) Outline {
	o := outliner{jsontext.NewDecoder(strings.NewReader(text)), map[string]hash.Hash{}}
	ok := o.read("")
	if !ok {
		return Outline{"": shortHash(text)}
	}
	outline := Outline{}
	for path, values := range o.values {
		outline[shortHash(path)] = shortHash(string(values.Sum(nil)))
	}
	return outline
}

// Resembles reports whether two values differ only by fields that one of them lacks, or by the names of fields.
func (o Outline) Resembles(other Outline) bool {
	for path, values := range o {
		if theirs, shared := other[path]; shared && theirs != values {
			return false
		}
	}
	return o.hasValuesOf(other) || other.hasValuesOf(o)
}

// hasValuesOf reports whether o has all the values of other, under whatever paths.
func (o Outline) hasValuesOf(other Outline) bool {
	own := slices.Collect(maps.Values(o))
	for _, values := range other {
		if !slices.Contains(own, values) {
			return false
		}
	}
	return true
}

// outliner hashes the values of a text by their paths.
type outliner struct {
	dec    *jsontext.Decoder
	values map[string]hash.Hash // by path
}

// read takes in the next value, and reports whether it could.
func (o outliner) read(path string) bool {
	kind := o.dec.PeekKind()
	if kind == '{' || kind == '[' {
		return o.readParts(path, kind == '{')
	}
	value, err := o.dec.ReadValue()
	if err != nil {
		return false
	}
	if o.values[path] == nil {
		o.values[path] = sha256.New()
	}
	o.values[path].Write(value)
	o.values[path].Write([]byte{','})
	return len(o.values) <= mostPaths
}

// readParts is read for an object or an array.
func (o outliner) readParts(path string, isObject bool) bool {
	_, _ = o.dec.ReadToken() // The bracket has been peeked at.
	for !o.atClosingBracket() {
		part := "[]"
		if isObject {
			name, err := o.dec.ReadValue()
			if err != nil {
				return false
			}
			part = string(name)
		}
		ok := o.read(path + part)
		if !ok {
			return false
		}
	}
	_, err := o.dec.ReadToken()
	return err == nil
}

func (o outliner) atClosingBracket() bool {
	next := o.dec.PeekKind()
	return next == '}' || next == ']'
}

func shortHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:8])
}
