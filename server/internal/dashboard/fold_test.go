package dashboard

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

// outline writes a tree on one line, with each link in angle brackets.
func outline(n *node) string {
	text := n.Text
	if n.Key != "" {
		text = n.Key + ":" + text
	}
	for _, m := range n.Members {
		text += " (" + outline(m) + ")"
	}
	if n.More != "" {
		text += " <" + n.More + ">"
	}
	return text
}

func queryOf(p place) string { return p.values().Encode() }

func TestFoldShowsValuesAsTheyAreStored(t *testing.T) {
	for _, c := range []struct {
		text, at string
		nodes    int
		want     string
	}{
		{
			`{"z":12345678901234567890.10,"a":[],"z":null}`, "", 9,
			`{ 3 fields } (z:12345678901234567890.10) (a:[]) (z:null)`,
		},
		{`[1,[2,3,4],5]`, "", 4, `[ 3 items ] (0:1) (1:[ 3 items ] (0:2) <at=1&from=1>) <from=2>`},
		{`{"a":{"b":[7,8]}}`, "at=0.0&from=1", 9, `a › b:[ 2 items ] (1:8)`},
		{`[1]`, "at=5", 9, "There is nothing at this place."},
		{`[1]`, "at=0.3.x", 9, "0:1"},
		{`{"a":1} trailing`, "", 9, `{"a":1} trailing`},
		{`{"":"\u001b[2J"}`, "", 9, `{ 1 field } ("":"\u001b[2J")`},
	} {
		query, _ := url.ParseQuery(c.at)
		if got := outline(fold(c.text, placeOf(query), c.nodes, queryOf)); got != c.want {
			t.Errorf("%s at %q:\n got %s\nwant %s", c.text, c.at, got, c.want)
		}
	}
}

func TestFoldIsBoundedAndItsLinksReachEverything(t *testing.T) {
	const items = 1000
	var list []string
	for i := range items {
		list = append(list, fmt.Sprintf(`{"n":%d,"s":%q}`, i, strings.Repeat("é", 500)))
	}
	text := strings.Repeat("[", 40) + strings.Join(list, ",") + strings.Repeat("]", 40)
	seen := map[string]bool{}
	visited := map[string]bool{}
	var walk func(*node)
	open := func(address string) {
		query, _ := url.ParseQuery(address)
		root := fold(text, placeOf(query), pageNodes, queryOf)
		if size := len(outline(root)); size > 100<<10 {
			t.Fatalf("the tree at %q has %d bytes", address, size)
		}
		walk(root)
	}
	walk = func(n *node) {
		if n.Kind == "number" {
			seen[n.Text] = true
		}
		for _, m := range n.Members {
			walk(m)
		}
		if n.Left > 0 && !visited[n.More] {
			visited[n.More] = true
			open(n.More)
		}
	}
	open("")
	if len(seen) != items {
		t.Errorf("the links reach %d of %d items", len(seen), items)
	}
}
