package server

import (
	"cmp"
	"math"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
	"github.com/taskhub-go/durable/internal/words"
)

// parameters holds the values of a query or of a bulk query's filter. Names match in any case, so the keys are in
// lower case.
type parameters url.Values

// maxNumber is what any larger number counts as, so that none overflows.
const maxNumber = 1e6

func (p parameters) add(name string, values []string) {
	name = strings.ToLower(name)
	p[name] = append(p[name], values...)
}

func (p parameters) all(name string) []string { return p[strings.ToLower(name)] }

// text returns the first value, or "" if there is none.
func (p parameters) text(name string) string { return url.Values(p).Get(strings.ToLower(name)) }

// flag returns otherwise for a value that is missing or does not parse, as Durable Functions does.
func (p parameters) flag(name string, otherwise bool) bool {
	switch strings.ToLower(p.text(name)) {
	case "true":
		return true
	case "false":
		return false
	default:
		return otherwise
	}
}

// strictFlag is for a flag that decides what a change reaches. It is false by default, and refuses what does not parse.
func (p parameters) strictFlag(name string) (bool, error) {
	if len(p.all(name)) == 0 {
		return false, nil
	}
	switch strings.ToLower(p.text(name)) {
	case "true":
		return true, nil
	case "false":
		return false, nil
	default:
		return false, badRequest("%s is %.40q; use true or false", name, p.text(name))
	}
}

// number reports false for a value that is missing or negative, or does not parse.
func (p parameters) number(name string) (float64, bool) {
	n, err := strconv.ParseFloat(p.text(name), 64)
	if err != nil || n < 0 || math.IsNaN(n) {
		return 0, false
	}
	return min(n, maxNumber), true
}

// wholeNumber returns 0 for a value that is missing, and refuses one that does not parse.
func (p parameters) wholeNumber(name string) (int, error) {
	n, err := strconv.Atoi(cmp.Or(p.text(name), "0"))
	if err != nil {
		return 0, badRequest("%s is %.40q; use a whole number", name, p.text(name))
	}
	return n, nil
}

// duration returns 0 for a value that is missing, and refuses one that does not parse.
func (p parameters) duration(name string) (time.Duration, error) {
	d, ok := words.ParseAge(cmp.Or(p.text(name), "0s"))
	if !ok {
		return 0, badRequest("%s is %.40q; use a duration such as 30s, 2h or 1d", name, p.text(name))
	}
	return d, nil
}

// timestamp returns the zero time for a value that is missing. A time without a zone is UTC.
func (p parameters) timestamp(name string) (time.Time, error) {
	given := p.text(name)
	if given == "" {
		return time.Time{}, nil
	}
	t, ok := words.ParseTime(given, time.Now())
	if !ok {
		return time.Time{}, badRequest("%s is %.40q; use a time such as 2026-03-01T09:15:00Z", name, given)
	}
	return limit.StorableTime(t), nil
}

// timeRange reads the two ends of a range.
func (p parameters) timeRange(fromName, toName string) (from, to time.Time, _ error) {
	from, fromErr := p.timestamp(fromName)
	to, toErr := p.timestamp(toName)
	return from, to, cmp.Or(fromErr, toErr)
}

func (p parameters) tags() (map[string]string, error) {
	return words.ParseExactTags("tag", p.all("tag"))
}
