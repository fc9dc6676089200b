package cli

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/taskhub-go/durable/internal/words"
)

const (
	// tableBlock is how many rows are sized together. A longer table streams, and its columns only widen.
	tableBlock = 500
	// columnGap is the number of spaces between columns.
	columnGap = 2
)

// layout says how to print items of type T: under --json as their views, and otherwise as the rows of a table.
type layout[T, V any] struct {
	view   func(T) V
	header []string
	cells  func(T) []string
}

// identity is the view of an item that is printed as it is.
func identity[T any](v T) T { return v }

// streamOf yields the items of a slice, with no error.
func streamOf[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// printList prints items as they come, up to the first error, and returns their number.
func printList[T, V any](a *app, items iter.Seq2[T, error], l layout[T, V]) (int, error) {
	if a.json {
		return printJSONLines(a, items, l.view)
	}
	return printTable(a, items, l.header, l.cells)
}

func printJSONLines[T, V any](a *app, items iter.Seq2[T, error], view func(T) V) (n int, err error) {
	out := bufio.NewWriter(a.stdout)
	defer func() { err = errors.Join(err, out.Flush()) }()
	for item, err := range items {
		if err != nil {
			return n, err
		}
		n++
		if err := writeJSON(out, view(item)); err != nil {
			return n, err
		}
	}
	return n, nil
}

// printTable prints nothing, not even the header, if there are no items.
func printTable[T any](a *app, items iter.Seq2[T, error], header []string, cells func(T) []string) (n int, err error) {
	t := table{out: bufio.NewWriter(a.stdout), widths: make([]int, len(header))}
	defer func() {
		t.writeRows()
		err = errors.Join(err, t.out.Flush())
	}()
	for item, err := range items {
		if err != nil {
			return n, err
		}
		if n == 0 {
			t.add(header)
		}
		t.add(cells(item))
		n++
		if n%tableBlock == 0 {
			t.writeRows()
		}
	}
	return n, nil
}

type table struct {
	// out keeps its first error for Flush.
	out    *bufio.Writer
	widths []int
	// rows are not written yet.
	rows [][]string
}

func (t *table) add(cells []string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = words.Printable(cell)
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(row[i]))
	}
	t.rows = append(t.rows, row)
}

func (t *table) writeRows() {
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			padding := t.widths[i] - uniseg.StringWidth(cell) + columnGap
			line.WriteString(cell)
			line.WriteString(strings.Repeat(" ", padding))
		}
		fmt.Fprintln(t.out, strings.TrimRight(line.String(), " "))
	}
	t.rows = nil
}
