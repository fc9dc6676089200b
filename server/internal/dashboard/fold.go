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

// A payload of any size folds into a bounded tree. What that leaves out has a link.
const (
	shownMembers, shownDepth = 100, 16
	// Up to openMembers, an object or array at the second level is open at first.
	openMembers = 8
	// A tree has so many characters of text for each value that it may show.
	charsPerNode, shownKey = 40, 200
)

// node is a JSON value, or text that is no JSON. Numbers keep their digits, and members their order.
type node struct {
	// Key is empty at the root.
	Key, Kind, Text string
	// Whole is the size of a text that was cut.
	Whole string

	Members []*node
	Open    bool
	// Left counts the members after those shown, and More is where they are.
	Left int
	More string
}

// spot is a place in a value: the positions that lead to an object or array, and its first member to show.
type spot struct {
	path []int
	from int
}

func spotOf(query url.Values) (s spot) {
	number := func(text string) int {
		n, _ := strconv.ParseUint(text, 10, 31) // anything else is the first
		return int(n)
	}
	for _, step := range strings.FieldsFunc(query.Get("at"), func(r rune) bool { return r == '.' }) {
		s.path = append(s.path, number(step))
	}
	s.from = number(query.Get("from"))
	return s
}

func (s spot) values() url.Values {
	query, steps := url.Values{}, make([]string, len(s.path))
	for i, n := range s.path {
		steps[i] = strconv.Itoa(n)
	}
	if len(steps) > 0 {
		query.Set("at", strings.Join(steps, "."))
	}
	if s.from > 0 {
		query.Set("from", strconv.Itoa(s.from))
	}
	return query
}

// folder reads a value that is known to be valid, so no read fails but past the end of an object or array.
type folder struct {
	dec          *jsontext.Decoder
	nodes, chars int // what is left
	link         func(spot) string
}

func fold(text string, at spot, nodes int, link func(spot) string) *node {
	decoder := func() *jsontext.Decoder {
		return jsontext.NewDecoder(strings.NewReader(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	f := folder{decoder(), nodes, nodes * charsPerNode, link}
	check := decoder()
	if check.SkipValue() != nil || check.SkipValue() != io.EOF { //nolint:errorlint // the end is never wrapped
		n := &node{Kind: "plain"}
		n.Text = words.PrintableLines(f.cut(n, text, f.chars))
		return n
	}
	key, path := f.descend(at.path)
	root := f.value(spot{path, at.from}, 0)
	root.Key = key
	return root
}

// descend follows as much of a path as the value has, and returns that with its keys.
func (f *folder) descend(path []int) (keys string, followed []int) {
	for _, position := range path {
		kind := f.dec.PeekKind()
		if kind != '{' && kind != '[' {
			break
		}
		_, _ = f.dec.ReadToken()
		for i := 0; i < position && f.more(); i++ {
			f.skip(kind)
		}
		if !f.more() {
			break
		}
		keys, followed = strings.TrimPrefix(keys+" › "+f.key(kind, position), " › "), append(followed, position)
	}
	return keys, followed
}

func (f *folder) more() bool { return !slices.Contains([]jsontext.Kind{'}', ']', 0}, f.dec.PeekKind()) }

func (f *folder) skip(within jsontext.Kind) {
	if within == '{' {
		_ = f.dec.SkipValue()
	}
	_ = f.dec.SkipValue()
}

func (f *folder) key(within jsontext.Kind, position int) string {
	if within == '[' {
		return strconv.Itoa(position)
	}
	name, _ := f.dec.ReadToken()
	if key := words.Brief(name.String(), shownKey); key != "" {
		return words.Printable(key)
	}
	return `""`
}

func (f *folder) cut(n *node, text string, most int) string {
	short := words.Brief(text, most)
	f.chars -= len(short)
	if short != text {
		n.Whole = size(len(text))
	}
	return short
}

func (f *folder) value(at spot, depth int) *node {
	if !f.more() {
		return &node{Kind: "plain", Text: "There is nothing at this place."}
	}
	token, _ := f.dec.ReadToken()
	f.nodes--
	n, most := &node{Kind: "literal"}, max(f.chars/min(1+3*depth, 4), charsPerNode)
	switch kind := token.Kind(); kind {
	case '{', '[':
		f.members(n, kind, at, depth)
	case '"':
		n.Kind, n.Text = "string", words.Printable(string(replay.Quote(f.cut(n, token.String(), most))))
	case '0':
		n.Kind, n.Text = "number", f.cut(n, token.String(), most)
	default:
		n.Text = token.String()
	}
	if n.Whole != "" && depth > 0 {
		n.More = f.link(at)
	}
	return n
}

func (f *folder) members(n *node, kind jsontext.Kind, at spot, depth int) {
	total := 0
	for ; f.more(); total++ {
		switch {
		case total < at.from:
			f.skip(kind)
		case len(n.Members) < shownMembers && f.nodes > 0 && depth < shownDepth:
			key := f.key(kind, total)
			member := f.value(spot{path: append(slices.Clip(at.path), total)}, depth+1)
			member.Key, n.Members = key, append(n.Members, member)
		default:
			n.Left++
			f.skip(kind)
		}
	}
	_, _ = f.dec.ReadToken()
	if n.Left > 0 {
		n.More = f.link(spot{at.path, total - n.Left})
	}
	brackets, noun := "[]", "item"
	if kind == '{' {
		brackets, noun = "{}", "field"
	}
	n.Text = brackets
	if total > 0 {
		n.Kind, n.Text = "group", brackets[:1]+" "+plural(total, noun)+" "+brackets[1:]
		n.Open = depth == 0 || (depth == 1 && total <= openMembers)
	}
}
