package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/jsonfile"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/words"
)

// maxInputFile leaves room for UTF-16 and indentation around a payload at the limit.
const maxInputFile = 4 * limit.PayloadBytes

// readValue returns the JSON that an optional argument stands for: itself, the
// content of a file after @, or standard input for -.
func (a *app) readValue(ctx context.Context, args []string) (value json.RawMessage, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	if path, isFile := strings.CutPrefix(args[0], "@"); isFile || path == "-" {
		value, err = readFile(ctx, a, path, func(r io.Reader) (json.RawMessage, error) { return jsonfile.Value(r, maxInputFile) })
	} else if value, err = jsonfile.Value(strings.NewReader(args[0]), maxInputFile); err != nil {
		problem := strings.TrimPrefix(err.Error(), "line 1: ")
		if !strings.ContainsAny(args[0], `{["`) {
			problem += `; text needs double quotes inside the shell's own, as in '"Ada"'`
		}
		err = limit.Refuse(fmt.Sprintf("argument %.40q: %s", args[0], problem))
	}
	if err == nil {
		_, err = payload.Encode("the value", value)
	}
	return value, err
}

// readFile parses a file, or standard input for -.
func readFile[T any](ctx context.Context, a *app, path string, parse func(io.Reader) (T, error)) (v T, err error) {
	r, name := a.stdin, "standard input"
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return v, err
		}
		defer f.Close()
		r, name = f, path
	}
	v, err = interruptible(ctx, func() (T, error) { return parse(r) })
	if err != nil {
		return v, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}

// interruptible gives up on a read that may never end, since the program is then about to.
func interruptible[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var v, zero T
	done := make(chan error, 1)
	go func() {
		var err error
		v, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return v, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}

// moment is a flag that takes a date, a time, or a distance from now.
type moment struct {
	time.Time
	words.When
}

func (m *moment) Type() string   { return "WHEN" }
func (m *moment) String() string { return words.Clock(m.Time) }

func (m *moment) Set(text string) (err error) {
	m.Time, err = m.Parse(text, time.Now())
	return err
}
