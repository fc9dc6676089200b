package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
)

func writeJSON[T any](w io.Writer, v T) error {
	enc := json.NewEncoder(w)
	enc.SetEscapeHTML(false)
	return enc.Encode(v)
}

// result prints a command's one result: v under --json, or else the text.
func result[T any](a *app, v T, text string) error {
	if a.json {
		return writeJSON(a.stdout, v)
	}
	_, err := fmt.Fprintln(a.stdout, words.PrintableLines(text))
	return err
}

// fields lays out names and values, and leaves out the empty values.
func fields(pairs ...[2]string) string {
	width := 0
	for _, p := range pairs {
		width = max(width, len(p[0]))
	}
	var lines []string
	for _, p := range pairs {
		if p[1] != "" {
			value := strings.ReplaceAll(strings.TrimRight(p[1], "\n"), "\n", "\n"+strings.Repeat(" ", width+2))
			lines = append(lines, fmt.Sprintf("%-*s  %s", width, p[0], value))
		}
	}
	return strings.Join(lines, "\n")
}

// tableBlock is how many rows are sized together. A longer table streams, and its columns only widen.
const tableBlock = 500

// listing prints items as they come, as JSON Lines or as a table, and returns how many.
func listing[T, V any](a *app, items iter.Seq2[T, error], view func(T) V, header []string, cells func(T) []string) (n int, err error) {
	out := bufio.NewWriter(a.stdout)
	t := table{out: out, widths: make([]int, len(header))}
	defer func() {
		t.flush()
		err = errors.Join(err, out.Flush())
	}()
	for item, err := range items {
		if err != nil {
			return n, err
		}
		n++
		if a.json {
			if err := writeJSON(out, view(item)); err != nil {
				return n, err
			}
			continue
		}
		if n == 1 {
			t.add(header)
		}
		t.add(cells(item))
		if n%tableBlock == 0 {
			t.flush()
		}
	}
	return n, nil
}

func each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// same is the view of what is its own.
func same[T any](v T) T { return v }

type table struct {
	out    *bufio.Writer // keeps its first error for Flush
	widths []int
	rows   [][]string
}

func (t *table) add(cells []string) {
	for i := range cells {
		cells[i] = words.Printable(cells[i])
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(cells[i]))
	}
	t.rows = append(t.rows, cells)
}

func (t *table) flush() {
	for _, cells := range t.rows {
		var line strings.Builder
		for i, cell := range cells {
			line.WriteString(cell + strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell)+2))
		}
		_, _ = t.out.WriteString(strings.TrimRight(line.String(), " ") + "\n")
	}
	t.rows = nil
}

// confirm asks a question that only a yes gets past.
func (a *app) confirm(ctx context.Context, question string) error {
	fmt.Fprintf(a.stderr, "%s [y/N] ", words.Printable(question))
	answer, err := interruptible(ctx, func() (string, error) { return bufio.NewReader(a.stdin).ReadString('\n') })
	answer = strings.ToLower(strings.TrimSpace(answer))
	switch {
	case answer == "y" || answer == "yes":
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case answer == "" && err != nil:
		fmt.Fprintln(a.stderr)
		return limit.Refuse("there is nobody to ask, so nothing was changed; pass --yes to go ahead")
	default:
		return errors.New("nothing was changed")
	}
}
