package cli

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/taskhub-go/durable/internal/jsonfile"
	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/payload"
	"github.com/taskhub-go/durable/internal/words"
)

// maxInputFile leaves room for UTF-16 and indentation around a payload at the limit.
const maxInputFile = 4 * limit.PayloadBytes

// readValue returns the JSON that an optional argument stands for: itself, the content of a file after @, or standard
// input for -.
func (a *app) readValue(ctx context.Context, args []string) (value json.RawMessage, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	if path, isFile := strings.CutPrefix(args[0], "@"); isFile || path == "-" {
		value, err = readFile(ctx, a, path, parseValue)
	} else {
		value, err = parseArgument(args[0])
	}
	if err != nil {
		return nil, err
	}
	if _, err := payload.Encode("the value", value); err != nil {
		return nil, err
	}
	return value, nil
}

func parseValue(r io.Reader) (json.RawMessage, error) { return jsonfile.Value(r, maxInputFile) }

// parseArgument reads JSON that is given in place.
func parseArgument(arg string) (json.RawMessage, error) {
	value, err := parseValue(strings.NewReader(arg))
	if err != nil {
		problem := strings.TrimPrefix(err.Error(), "line 1: ")
		if !strings.ContainsAny(arg, `{["`) {
			problem += `; text needs double quotes inside the shell's own, as in '"Ada"'`
		}
		return nil, refusef("argument %.40q: %s", arg, problem)
	}
	return value, nil
}

// readFile parses a file, or standard input for -.
func readFile[T any](ctx context.Context, a *app, path string, parse func(io.Reader) (T, error)) (T, error) {
	var zero T
	source := a.stdin
	name := "standard input"
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return zero, err
		}
		defer f.Close()
		source = f
		name = path
	}
	v, err := interruptible(ctx, func() (T, error) { return parse(source) })
	if err != nil {
		return zero, fmt.Errorf("%s: %w", name, err)
	}
	return v, nil
}

// confirm asks a question, and returns an error unless the answer is yes.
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
