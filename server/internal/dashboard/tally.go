package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/taskhub-go/durable/internal/lazy"
)

// maxShownTallies bounds the lines of a tally, and maxExamples the instances that one line names.
const maxShownTallies, maxExamples = 8, 3

// tally counts instances by a text.
type tally struct {
	// Lines has the highest count first. Others counts the instances of the lines that are left out.
	Lines         []tallyLine
	Total, Others int
}

type tallyLine struct {
	Text     string
	Count    int
	Examples []string
	lastID   string
}

// tallier makes a tally. Its zero value is ready for use.
type tallier struct{ lines map[string]tallyLine }

// add counts an instance. It counts once under a text, as long as no other instance comes in between.
func (t *tallier) add(text, id string) {
	line := t.lines[text]
	if line.lastID == id {
		return
	}
	line.lastID = id
	line.Text = text
	line.Count++
	if len(line.Examples) < maxExamples {
		line.Examples = append(line.Examples, id)
	}
	lazy.Put(&t.lines, text, line)
}

func (t *tallier) tally() (result tally) {
	highestFirst := func(a, b tallyLine) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Text, b.Text))
	}
	for _, line := range slices.SortedFunc(maps.Values(t.lines), highestFirst) {
		result.Total += line.Count
		if len(result.Lines) < maxShownTallies {
			result.Lines = append(result.Lines, line)
		} else {
			result.Others += line.Count
		}
	}
	return result
}
