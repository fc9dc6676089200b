package flow

import (
	"cmp"
	"fmt"
	"time"

	"github.com/taskhub-go/durable/internal/limit"
)

// Bound is the bound of each key of a limit. Its fields are those of the type that users know, task.Bound.
//
//json:label stored/bound
type Bound struct {
	Concurrent int           `json:"concurrent,omitzero"`
	Rate       int           `json:"rate,omitzero"`
	Per        time.Duration `json:"per,omitzero"`
}

// These bound the period of a rate.
const (
	shortestPeriod = time.Millisecond
	longestPeriod  = 366 * 24 * time.Hour
)

// Check returns an error if the bound cannot be kept.
func (b Bound) Check() error {
	var problem string
	switch {
	case b.Concurrent < 0 || b.Concurrent > limit.Places:
		problem = fmt.Sprintf("allows %d at once; use 1 to %d, or leave that part out", b.Concurrent, limit.Places)
	case b.Rate < 0:
		problem = fmt.Sprintf("has the rate %d; use a positive one, or leave that part out", b.Rate)
	case b.Rate > 0 && b.Per == 0:
		problem = "has a rate without a period; give both, as in 100 per second"
	case b.Rate == 0 && b.Per != 0:
		problem = "has a period without a rate; give both, as in 100 per second"
	case b.Rate > 0 && (b.Per < shortestPeriod || b.Per > longestPeriod):
		problem = fmt.Sprintf("has the period %v; use one from a millisecond to a year", b.Per)
	default:
		return nil
	}
	return limit.Refuse("the bound " + problem)
}

// Setting is what a hub has stored of one limit.
//
//json:label stored/limit-setting
type Setting struct {
	// Declared is the bound in the code of the worker that last started with one.
	Declared *Bound `json:"declared,omitzero"`
	// Override is an operator's bound.
	Override *Bound `json:"override,omitzero"`
	// WakeOwedSince is the time of the last change, until the limit's keys have been told of that.
	WakeOwedSince time.Time `json:"wakeOwedSince,omitzero"`
}

// InForce returns the bound that counts, or nil if the limit has none.
func (s Setting) InForce() *Bound { return cmp.Or(s.Override, s.Declared) }
