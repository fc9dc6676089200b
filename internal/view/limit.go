package view

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/taskhub-go/durable/internal/words"
	"github.com/taskhub-go/durable/task"
	"github.com/taskhub-go/durable/taskhub"
)

// Limit is a limit with its use.
//
//json:label output/limit
type Limit struct {
	Name string `json:"name"`
	// Bound is null for a limit that nobody has defined.
	Bound      *Bound   `json:"bound"`
	Overridden bool     `json:"overridden"`
	Declared   *Bound   `json:"declared"`
	Keys       int      `json:"keys"`
	InUse      int      `json:"inUse"`
	Waiting    int      `json:"waiting"`
	Busiest    []KeyUse `json:"busiest"`
}

// Bound is the bound of a limit. The HTTP API also takes this form.
//
//json:label output/bound
type Bound struct {
	Concurrent int     `json:"concurrent,omitzero"`
	Rate       int     `json:"rate,omitzero"`
	Per        float64 `json:"perSeconds,omitzero"`
}

// KeyUse is the use of one key.
//
//json:label output/key-use
type KeyUse struct {
	Key     string `json:"key"`
	InUse   int    `json:"inUse"`
	Waiting int    `json:"waiting"`
}

// OfLimit returns the view of a limit.
func OfLimit(l taskhub.LimitInfo) Limit {
	v := Limit{
		Name:       string(l.Name),
		Bound:      ofBound(l.Bound),
		Overridden: l.Overridden,
		Declared:   ofBound(l.Declared),
		Keys:       l.Keys,
		InUse:      l.InUse,
		Waiting:    l.Waiting,
		Busiest:    make([]KeyUse, len(l.Busiest)),
	}
	for i, use := range l.Busiest {
		v.Busiest[i] = KeyUse(use)
	}
	return v
}

func ofBound(b *task.Bound) *Bound {
	if b == nil {
		return nil
	}
	return &Bound{Concurrent: b.Concurrent, Rate: b.Rate, Per: b.Per.Seconds()}
}

// ForTask returns the bound as a hub takes it.
func (b Bound) ForTask() task.Bound {
	return task.Bound{Concurrent: b.Concurrent, Rate: b.Rate, Per: durationOf(b.Per)}
}

// durationOf cuts the seconds to a century, so that the duration cannot overflow.
func durationOf(seconds float64) time.Duration {
	const century = 100 * 365 * 24 * 3600
	return time.Duration(math.Round(min(max(seconds, -century), century) * 1e9))
}

// String describes the bound for a person, as in "4 at once, 100 per 1s".
func (b Bound) String() string {
	var parts []string
	if b.Concurrent > 0 {
		parts = append(parts, fmt.Sprintf("%d at once", b.Concurrent))
	}
	if b.Rate > 0 {
		parts = append(parts, fmt.Sprintf("%d per %s", b.Rate, words.Age(b.ForTask().Per)))
	}
	return cmp.Or(strings.Join(parts, ", "), "unlimited")
}
