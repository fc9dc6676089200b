package remote

import (
	"slices"
	"strings"
	"time"
)

// The .NET SDK compares names and versions without case, but sends them as they are written. So a call of "charge"
// is meant for its worker that lists "Charge". To the other SDKs and to Go code those are two names. Code thus goes to
// a .NET worker under another spelling only if nothing on this server has it under its own.

// exactNameLife is how long a name stays with the workers that tell case apart, after one of them has left. Without
// that, other code would run their work while they restart.
const exactNameLife = 10 * time.Minute

// ignoresCase reports whether the worker is one of .NET, which has two gRPC libraries.
func (o Origin) ignoresCase() bool {
	return strings.Contains(o.UserAgent, "grpc-dotnet/") || strings.Contains(o.UserAgent, "grpc-csharp/")
}

// withoutCase returns the form that all the spellings of a name share.
func withoutCase(name string) string { return strings.ToUpper(name) }

// filtersWithoutCase returns nil for nil.
func filtersWithoutCase(exact *[kindCount]filter) *[kindCount]filter {
	if exact == nil {
		return nil
	}
	filters := &[kindCount]filter{{}, {}, {}}
	for k, f := range exact {
		for name, versions := range f {
			var folded []string
			for _, version := range versions {
				folded = append(folded, withoutCase(version))
			}
			filters[k].add(withoutCase(name), folded)
		}
	}
	return filters
}

// takesAnySpelling reports whether the worker has filters that also stand for other spellings.
func (w *worker) takesAnySpelling() bool { return w.foldedFilters != nil }

// listsExactly reports whether the worker tells case apart, and has the name of the code in its filters.
func (w *worker) listsExactly(c code) bool {
	if !w.hasFilters() || w.takesAnySpelling() {
		return false
	}
	_, listed := w.filters[c.kind][c.name]
	return listed
}

// allowsAnySpelling reports whether a .NET worker may run c although it lists the name in another case. It may not
// if the exact name belongs to the Go code, or to a worker that tells case apart and is connected or has left within
// exactNameLife. It needs p.mu.
func (p *Pool) allowsAnySpelling(c code) bool {
	if !slices.ContainsFunc(p.workers, (*worker).takesAnySpelling) {
		return false
	}
	goHasName := c.mustBeListed || (c.kind == activity && slices.Contains(p.own.Names(), c.name))
	leftAt, _ := p.exactNames.Peek(code{kind: c.kind, name: c.name}.key())
	isListed := slices.ContainsFunc(p.workers, func(w *worker) bool { return w.listsExactly(c) })
	return !goHasName && !isListed && time.Since(leftAt) >= exactNameLife
}

// withSpellingRule returns c with anySpelling set if no worker has the exact spelling and another is allowed.
// It needs p.mu.
func (p *Pool) withSpellingRule(c code) code {
	hasExactly := func(w *worker) bool { return w.has(c) }
	c.anySpelling = !slices.ContainsFunc(p.workers, hasExactly) && p.allowsAnySpelling(c)
	return c
}

// keepExactNames notes the names of a worker that is leaving, if it tells case apart. It needs p.mu.
func (p *Pool) keepExactNames(w *worker) {
	if !w.hasFilters() || w.takesAnySpelling() {
		return
	}
	for k, f := range w.filters {
		for name := range f {
			p.exactNames.Add(code{kind: kind(k), name: name}.key(), time.Now())
		}
	}
}

// A store hands out activities by their exact names, and the spellings of callers are not known beforehand. So while
// a worker takes any spelling, the server asks for one activity of each name that it has not seen. From then on it
// asks for that name like any other: for as many as its workers can run, which may be none.

// hasWorkerForAnySpelling reports whether a worker of this queue takes any spelling of some activity.
func (p *Pool) hasWorkerForAnySpelling(queue string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.workers, func(w *worker) bool {
		return w.takesAnySpelling() && len(w.filters[activity]) > 0 && slices.Contains(w.queues, queue)
	})
}

// recordActivityName adds the name of an activity to those of [Pool.Names], if a worker may take it for one of its own.
func (p *Pool) recordActivityName(queue, name string) {
	if name == "" || !p.hasWorkerForAnySpelling(queue) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, known := p.seenActivityNames.Get(name)
	if known {
		return
	}
	p.seenActivityNames.Add(name, struct{}{})
	c := code{kind: activity, name: name, queue: queue, anySpelling: true}
	if slices.ContainsFunc(p.workers, func(w *worker) bool { return w.claims(c) }) {
		p.changed()
	}
}
