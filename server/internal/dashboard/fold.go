package dashboard

import (
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/taskhub-go/durable/internal/replay"
	"github.com/taskhub-go/durable/internal/words"
)

// A payload of any size is folded into a tree of bounded size. Whatever the tree leaves out has a link.
const (
	// maxMembers bounds the members that an object or array shows at once.
	maxMembers = 100
	maxDepth   = 16
	// maxOpenMembers is the size up to which an object or array just below the root is open at first.
	maxOpenMembers = 8
	// charsPerNode is the amount of text that a tree may have for each node that it may have.
	charsPerNode = 40
	maxKeyChars  = 200
)

// node is a JSON value, or text that is not JSON. Numbers keep their digits, and members their order.
type node struct {
	// Key is empty at the root of a payload.
	Key, Kind, Text string
	// Whole is the full size of a text that was cut.
	Whole string

	Members []*node
	Open    bool
	// Left counts the members after those that are shown.
	Left int
	// More is the address of the members or the text that were left out.
	More string
}

// place is where a tree starts within a payload.
type place struct {
	// path holds the positions of the members that lead to a value.
	path []int
	// from is the position of that value's first member to show.
	from int
}

func placeOf(query url.Values) (p place) {
	position := func(text string) int {
		n, _ := strconv.ParseUint(text, 10, 31) // Text that is no number stands for the first position.
		return int(n)
	}
	for _, step := range strings.FieldsFunc(query.Get("at"), func(r rune) bool { return r == '.' }) {
		p.path = append(p.path, position(step))
	}
	p.from = position(query.Get("from"))
	return p
}

func (p place) isStart() bool { return len(p.path) == 0 && p.from == 0 }

// values is the reverse of [placeOf].
func (p place) values() url.Values {
	steps := make([]string, len(p.path))
	for i, position := range p.path {
		steps[i] = strconv.Itoa(position)
	}
	query := valuesOf("at", strings.Join(steps, "."))
	if p.from > 0 {
		query.Set("from", strconv.Itoa(p.from))
	}
	return query
}

// fold returns the tree of a text from a place on, with at most maxNodes nodes. LinkTo returns the address of a place.
func fold(text string, at place, maxNodes int, linkTo func(place) string) *node {
	b := treeBuilder{dec: newDecoder(text), nodesLeft: maxNodes, charsLeft: maxNodes * charsPerNode, linkTo: linkTo}
	if !isJSON(text) {
		n := &node{Kind: "plain"}
		n.Text = words.PrintableLines(b.cutText(n, text, b.charsLeft))
		return n
	}
	keys, path := b.descend(at.path)
	root := b.readValue(place{path: path, from: at.from}, 0)
	root.Key = strings.Join(keys, " › ")
	return root
}

func newDecoder(text string) *jsontext.Decoder {
	reader := strings.NewReader(text)
	return jsontext.NewDecoder(reader, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// isJSON reports whether a text is exactly one JSON value.
func isJSON(text string) bool {
	dec := newDecoder(text)
	if err := dec.SkipValue(); err != nil {
		return false
	}
	err := dec.SkipValue()
	return err == io.EOF //nolint:errorlint // The end of the text is never wrapped.
}

// treeBuilder reads JSON that is known to be valid, so it ignores the decoder's errors.
type treeBuilder struct {
	dec                  *jsontext.Decoder
	nodesLeft, charsLeft int
	linkTo               func(place) string
}

// descend follows as much of a path as the value has. It returns that part of the path, and its keys.
func (b *treeBuilder) descend(path []int) (keys []string, followed []int) {
	for _, position := range path {
		container := b.dec.PeekKind()
		if container != '{' && container != '[' {
			break
		}
		_, _ = b.dec.ReadToken()
		for i := 0; i < position && b.hasMore(); i++ {
			b.skipMember(container)
		}
		if !b.hasMore() {
			break
		}
		keys = append(keys, b.readKey(container, position))
		followed = append(followed, position)
	}
	return keys, followed
}

// hasMore reports whether the current object, array or text has a further value.
func (b *treeBuilder) hasMore() bool {
	const endOfText = 0
	next := b.dec.PeekKind()
	return next != '}' && next != ']' && next != endOfText
}

func (b *treeBuilder) skipMember(container jsontext.Kind) {
	if container == '{' {
		_ = b.dec.SkipValue() // This skips the member's name.
	}
	_ = b.dec.SkipValue()
}

// readKey returns the name of an object's member, or the position of an array's.
func (b *treeBuilder) readKey(container jsontext.Kind, position int) string {
	if container == '[' {
		return strconv.Itoa(position)
	}
	name, _ := b.dec.ReadToken()
	if key := words.Shorten(name.String(), maxKeyChars); key != "" {
		return words.Printable(key)
	}
	return `""`
}

// cutText shortens the text of a node, and counts the result against the tree's limit.
func (b *treeBuilder) cutText(n *node, text string, maxChars int) string {
	short := words.Shorten(text, maxChars)
	b.charsLeft -= len(short)
	if short != text {
		n.Whole = size(len(text))
	}
	return short
}

func (b *treeBuilder) readValue(at place, depth int) *node {
	if !b.hasMore() {
		return &node{Kind: "plain", Text: "There is nothing at this place."}
	}
	token, _ := b.dec.ReadToken()
	b.nodesLeft--
	// The root may take all the text that is left, and any other value a quarter of it.
	maxChars := b.charsLeft
	if depth > 0 {
		maxChars /= 4
	}
	maxChars = max(maxChars, charsPerNode)

	n := &node{Kind: "literal"}
	switch kind := token.Kind(); kind {
	case '{', '[':
		b.readMembers(n, kind, at, depth)
	case '"':
		text := b.cutText(n, token.String(), maxChars)
		n.Kind = "string"
		n.Text = words.Printable(string(replay.Quote(text)))
	case '0':
		n.Kind = "number"
		n.Text = b.cutText(n, token.String(), maxChars)
	default:
		n.Text = token.String()
	}
	if n.Whole != "" && depth > 0 {
		n.More = b.linkTo(at)
	}
	return n
}

// readMembers reads the rest of an object or array into n.
func (b *treeBuilder) readMembers(n *node, container jsontext.Kind, at place, depth int) {
	total := 0
	for b.hasMore() {
		position := total
		total++
		hasRoom := len(n.Members) < maxMembers && b.nodesLeft > 0 && depth < maxDepth
		switch {
		case position < at.from:
			b.skipMember(container)
		case hasRoom:
			key := b.readKey(container, position)
			member := b.readValue(place{path: append(slices.Clip(at.path), position)}, depth+1)
			member.Key = key
			n.Members = append(n.Members, member)
		default:
			n.Left++
			b.skipMember(container)
		}
	}
	_, _ = b.dec.ReadToken() // This is the closing bracket.
	if n.Left > 0 {
		n.More = b.linkTo(place{path: at.path, from: total - n.Left})
	}
	n.Text = describeContainer(container, total)
	if total > 0 {
		n.Kind = "group"
		n.Open = depth == 0 || (depth == 1 && total <= maxOpenMembers)
	}
}

func describeContainer(container jsontext.Kind, members int) string {
	switch {
	case container == '{' && members == 0:
		return "{}"
	case container == '{':
		return "{ " + plural(members, "field") + " }"
	case members == 0:
		return "[]"
	default:
		return "[ " + plural(members, "item") + " ]"
	}
}
