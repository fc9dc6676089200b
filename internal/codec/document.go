package codec

import (
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// document converts the values that a shape names in a text of JSON. A text that is no JSON is encoded whole.
func (c *conversion) document(text string, s *shape) string {
	if !c.encodes() && !strings.Contains(text, prefix) {
		return text
	}
	if isObject := strings.HasPrefix(text, "{"); isObject {
		if !s.mayOccurIn(text) {
			return text
		}
		if converted, isJSON := rewrite(text, s, c.value); isJSON {
			return converted
		}
	}
	c.text(&text)
	return text
}

// mayOccurIn spares most heads the parsing of their state.
func (s *shape) mayOccurIn(text string) bool {
	for name := range s.members {
		if strings.Contains(text, name) {
			return true
		}
	}
	return false
}

// value converts one value of a document, which is in JSON.
func (c *conversion) value(value string, s *shape) string {
	if s.isText {
		text, isString := unquote(value)
		if !isString {
			return value // A payload may be a reference.
		}
		c.text(&text)
		return quote(text)
	}
	if c.encodes() {
		c.text(&value)
		return s.before + quote(value) + s.after
	}
	text, _ := unquote(strings.TrimSuffix(strings.TrimPrefix(value, s.before), s.after))
	if !isEncoded(text) {
		return value
	}
	if keyID := c.text(&text); keyID != "" || c.err != nil {
		return s.before + quote(text) + s.after
	}
	return text
}

func quote(text string) string {
	quoted, _ := jsontext.AppendQuote(nil, text) // Invalid UTF-8 is replaced, as in encoding/json.
	return string(quoted)
}

func unquote(value string) (text string, isString bool) {
	if !strings.HasPrefix(value, `"`) {
		return "", false
	}
	unquoted, err := jsontext.AppendUnquote(nil, value)
	return string(unquoted), err == nil
}

// rewriter copies a document, and replaces the values that a shape names.
type rewriter struct {
	source  string
	decoder *jsontext.Decoder
	replace func(value string, s *shape) string

	out strings.Builder
	// copied is how much of the source out stands for.
	copied int
}

func rewrite(source string, s *shape, replace func(string, *shape) string) (_ string, isJSON bool) {
	decoder := jsontext.NewDecoder(strings.NewReader(source), jsontext.AllowDuplicateNames(true))
	r := &rewriter{source: source, decoder: decoder, replace: replace}
	if err := r.visit(s); err != nil {
		return "", false
	}
	r.out.WriteString(source[r.copied:])
	return r.out.String(), true
}

// visit reads the next value, whose shape may be nil.
func (r *rewriter) visit(s *shape) error {
	kind := r.decoder.PeekKind()
	switch {
	case s == nil || kind == 'n':
		return r.decoder.SkipValue()
	case s.isText || s.before != "":
		return r.replaceValue(s)
	case kind == '{':
		return r.visitAll('}', func() error { return r.visitMember(s) })
	case kind == '[':
		return r.visitAll(']', func() error { return r.visit(s.each) })
	default:
		return r.decoder.SkipValue()
	}
}

// visitAll reads an object or an array.
func (r *rewriter) visitAll(end jsontext.Kind, visitOne func() error) error {
	_, err := r.decoder.ReadToken()
	for err == nil && r.decoder.PeekKind() != end {
		err = visitOne()
	}
	if err != nil {
		return err
	}
	_, err = r.decoder.ReadToken()
	return err
}

func (r *rewriter) visitMember(s *shape) error {
	name, err := r.decoder.ReadToken()
	if err != nil {
		return err
	}
	if s.each != nil {
		return r.visit(s.each)
	}
	return r.visit(s.members[name.String()])
}

func (r *rewriter) replaceValue(s *shape) error {
	value, err := r.decoder.ReadValue()
	if err != nil {
		return err
	}
	end := int(r.decoder.InputOffset())
	start := end - len(value)
	r.out.WriteString(r.source[r.copied:start])
	r.out.WriteString(r.replace(r.source[start:end], s))
	r.copied = end
	return nil
}
